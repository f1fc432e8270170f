#include "cli/workspace/work_pull.h"

#include <sys/stat.h>
#include <unistd.h>

#include "cli/base/interrupt.h"
#include "cli/workspace/copy_out.h"
#include "cli/workspace/guest/guest_files.h"
#include "cli/workspace/pull/pull.h"
#include "lib/base/log.h"
#include "lib/ipc/protocol/keeper.h"

enum {
    PULL_TRIES = 4,
    STOP_POLL_MS = 100,
};

static bool has_state(const struct tracked_work *work, const char *state)
{
    return strcmp(json_text(work->sandbox, "state"), state) == 0;
}

/*
 * A transfer can fail because the guest exits, the gateway restarts, or a file shrinks while it is
 * read. If the guest is stopping, retry until it has stopped. The gateway then reads its disk.
 */
static bool should_retry(struct tracked_work *work, int status, unsigned *tries,
                         uint64_t started_ms)
{
    if (interrupt_received() || (status != -EBUSY && status != -ECONNRESET) ||
        work_refresh(work, work_id(work), &(struct error){0}) < 0 || work->is_gone ||
        has_state(work, "paused"))
        return false;
    usleep(STOP_POLL_MS * 1000);
    if (status == -EBUSY && !has_state(work, "stopped") &&
        clock_now_ms() - started_ms < 2 * STOP_SYNC_WAIT_MS)
        return true;
    return ++*tries < PULL_TRIES;
}

/* A failure of pull_apply() becomes -EIO, so that the caller does not retry. */
static int pull_workspace_once(struct tracked_work *work, bool checks_accepts,
                               struct pull_result *pulled, struct error *error)
{
    CLEANUP(session_release) struct workspace_session session = SESSION_NONE;
    CLEANUP(pull_release) struct workspace_pull pull = {0};
    int status = session_open(&session, work->invocation, work->sandbox,
                              json_text(work->origin, "workspace"), error);

    if (status == 0)
        status = pull_plan(&pull, &session, json_object_get(work->origin, "policy_files"), error);

    const char *unused = status == 0 && checks_accepts && !json_object_get(work->origin, "copy_out")
                             ? hold_find_unused_accept(&pull.hold, work->invocation)
                             : NULL;
    if (unused)
        return FAIL(
            error, -EINVAL,
            "--accept %s: no such file is held; 'postern workspace diff %s' lists those that are",
            unused, work_name(work));
    if (status == 0 && interrupt_received())
        status = -EINTR;
    if (status < 0)
        return status;
    if (pull_apply(&pull, error) < 0)
        return -EIO;
    report_release(&pulled->report);
    pulled->report = pull.report;
    pull.report = report_new();
    pulled->has_workspace = true;
    pulled->leaves_work = pull.leaves_work;
    pulled->leaves_other_files =
        pulled->report.counts[REPORT_IGNORED] > 0 || pulled->report.counts[REPORT_WITHHELD] > 0;
    TEXT_COPY(pulled->guest_path, slice_of(session.remote.path));
    work_set_fingerprint(work, session.remote.path, pull.changes.fingerprint);
    return 0;
}

/* Stores `becomes_local` before the first attempt, so that a retry uses the same destination. */
static int copy_out_once(struct tracked_work *work, json_t *entry, struct pull_result *pulled,
                         struct error *error)
{
    const struct remote_path remote = {work->invocation, work_id(work), json_text(entry, "guest"),
                                       NULL};
    const size_t withheld = pulled->report.counts[REPORT_WITHHELD];
    struct copy_out copy = {json_text(entry, "host"),
                            .policy_files = json_object_get(work->origin, "policy_files"),
                            .report = &pulled->report};
    struct stat info;
    uint64_t fingerprint;
    int status = guest_files_take_fingerprint(&remote, &fingerprint, error);

    if (status < 0)
        return status;
    work_set_fingerprint(work, remote.path, fingerprint);
    if (json_equal(json_object_get(entry, "copied"), json_object_get(work->paths, remote.path)))
        return 0;
    if (!json_object_get(entry, "becomes_local")) {
        json_object_set_new(entry, "becomes_local",
                            json_boolean(stat(copy.local, &info) < 0 || !S_ISDIR(info.st_mode)));
        if ((status = work_store(work, false, error)) < 0)
            return status;
    }
    copy.replaces_local = json_is_true(json_object_get(entry, "becomes_local"));
    status = copy_out(&remote, &copy, error);
    if (status == 0 && pulled->report.counts[REPORT_WITHHELD] > withheld)
        pulled->leaves_work = true;
    else if (status == 0)
        json_object_set(entry, "copied", json_object_get(work->paths, remote.path));
    return status;
}

/* Carries on after a copy fails. */
static void copy_all_out(struct tracked_work *work, struct pull_result *pulled)
{
    json_t *entry;
    size_t i;

    json_array_foreach(json_object_get(work->origin, "copy_out"), i, entry) {
        const uint64_t started_ms = clock_now_ms();
        struct error error = {.text = "interrupted"};
        unsigned tries = 0;
        int status = -EINTR;

        while (!interrupt_received() && (status = copy_out_once(work, entry, pulled, &error)) < 0 &&
               should_retry(work, status, &tries, started_ms))
            continue;
        if (status == 0)
            continue;
        if (pulled->copy_status < 0)
            log_line("%s", pulled->copy_error.text);
        pulled->copy_status = FAIL(&pulled->copy_error, -EIO, "--copy-out: %.700s", error.text);
        pulled->leaves_work |= status != -ENOENT;
    }
}

int work_pull(struct tracked_work *work, bool checks_accepts, struct pull_result *pulled,
              struct error *error)
{
    const uint64_t started_ms = clock_now_ms();
    unsigned tries = 0;
    int status = 0;

    *pulled = (struct pull_result){.report = report_new()};
    work->invocation->restart_wait_ms = WORK_RESTART_WAIT_MS;
    while (json_object_get(work->origin, "workspace") &&
           (status = pull_workspace_once(work, checks_accepts, pulled, error)) < 0 &&
           should_retry(work, status, &tries, started_ms))
        continue;
    if (status < 0)
        return interrupt_received()
                   ? FAIL(error, -EINTR, "interrupted, and the folder is as it was")
                   : status;
    copy_all_out(work, pulled);

    const struct remote_path remote = {work->invocation, work_id(work), "", NULL};
    status = report_record(&pulled->report, &remote, error);
    return status < 0 ? status : work_store(work, !pulled->leaves_work, error);
}
