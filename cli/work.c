#include "cli/work.h"

#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/copy_out.h"
#include "cli/interrupt.h"
#include "cli/output.h"
#include "cli/workspace/guest_files.h"
#include "cli/workspace/policy_files.h"
#include "cli/workspace/pull/pull.h"
#include "lib/base/log.h"
#include "lib/ipc/keeper.h"

enum {
    PULL_TRIES = 4,
    STOP_POLL_MS = 100,
};

struct work work_new(struct invocation *invocation, json_t *sandbox)
{
    return (struct work){invocation, json_incref(sandbox), json_object(), .origin = json_object()};
}

static const char *id_of(const struct work *work)
{
    return json_text(work->sandbox, "id");
}

static const char *name_of(const struct work *work)
{
    return json_text(work->sandbox, "name");
}

static int refresh_sandbox(struct work *work, const char *name, struct error *error)
{
    CLEANUP(response_release) struct response response = RESPONSE_NONE;
    const struct target target = client_sandbox_target(name, "");
    json_t *sandbox = NULL;
    int status = client_open(work->invocation, &(struct request){"GET", .target = target.text},
                             &response, error);

    work->is_gone = strcmp(response.code, "sandbox_unknown") == 0;
    if (status == 0 && (status = response_read_json(&response, &sandbox, error)) == 0) {
        json_decref(work->sandbox);
        work->sandbox = sandbox;
        work->is_gone = strcmp(json_text(sandbox, "state"), "removing") == 0;
    }
    return status;
}

int work_open(struct work *work, struct invocation *invocation, const char *name,
              struct error *error)
{
    CLEANUP(json_release) json_t *facts = NULL;

    *work = (struct work){.invocation = invocation};

    int status = refresh_sandbox(work, name, error);
    if (status == 0)
        status =
            client_get(invocation, client_sandbox_target(id_of(work), "/work").text, &facts, error);
    work->paths = json_incref(json_object_get(facts, "paths"));
    work->origin = json_unescape(json_object_get(facts, "origin"));
    return status;
}

void work_release(struct work *work)
{
    json_release(&work->sandbox);
    json_release(&work->paths);
    json_release(&work->origin);
}

static json_t *spell_fingerprint(uint64_t fingerprint)
{
    return json_sprintf("%016" PRIx64, fingerprint);
}

void work_set_fingerprint(struct work *work, const char *guest_path, uint64_t fingerprint)
{
    json_object_set_new(work->paths, guest_path, spell_fingerprint(fingerprint));
}

int work_add_copy_out(struct work *work, const char *guest_path, const char *host_path,
                      struct error *error)
{
    const struct remote remote = {work->invocation, id_of(work), guest_path, NULL};
    json_t *entry = json_object();
    uint64_t fingerprint;

    set_put_text(entry, "guest", guest_path);
    set_put_text(entry, "host", path_make_absolute(host_path).text);
    if (!json_object_get(work->origin, "copy_out"))
        json_object_set_new(work->origin, "copy_out", json_array());
    json_array_append_new(json_object_get(work->origin, "copy_out"), entry);

    const int status = guest_files_take_fingerprint(&remote, &fingerprint, error);
    if (status < 0)
        return FAIL_CONTEXT(error, status, "--copy-out");
    work_set_fingerprint(work, guest_path, fingerprint);
    return 0;
}

void work_add_policy_files(struct work *work, const json_t *policy_files)
{
    if (json_object_size(policy_files) > 0 && !json_object_get(work->origin, "policy_files"))
        json_object_set_new(work->origin, "policy_files", json_object());
    policy_files_merge(json_object_get(work->origin, "policy_files"), policy_files);
}

static int patch(const struct work *work, json_t *body, struct error *error)
{
    const struct target target = client_sandbox_target(id_of(work), "/work");
    CLEANUP(json_release) json_t *own = body;

    return client_call(work->invocation, &(struct request){"PATCH", target.text, .body = own}, NULL,
                       error);
}

int work_store(const struct work *work, bool with_paths, struct error *error)
{
    return patch(work,
                 json_pack("{so sO*}", "origin", json_escape(work->origin), "paths",
                           with_paths ? work->paths : NULL),
                 error);
}

int work_check(struct invocation *invocation, const char *name, struct error *error)
{
    CLEANUP(json_release) json_t *facts = NULL;
    const int status =
        client_get(invocation, client_sandbox_target(name, "/work?check=true").text, &facts, error);

    return status < 0 ? status : strcmp(json_text(facts, "work"), "none") != 0;
}

int work_find_folder(const struct work *work, const char **folder, struct error *error)
{
    *folder = json_text(work->origin, "workspace");
    return (*folder)[0] ? 0
                        : FAIL(error, -EINVAL,
                               "%s has no workspace; --workspace DIR gives a new sandbox one",
                               name_of(work));
}

bool work_is_gone(struct work *work)
{
    ignore_result(refresh_sandbox(work, id_of(work), &(struct error){""}));
    return work->is_gone;
}

static bool has_state(const struct work *work, const char *state)
{
    return strcmp(json_text(work->sandbox, "state"), state) == 0;
}

/*
 * A guest may end, or the gateway restart, in the middle of a transfer, and a file may shrink while
 * it is read. A guest that is being stopped is asked again until it has, and is then read from its
 * disk.
 */
static bool is_worth_another_try(struct work *work, int status, unsigned *tries,
                                 uint64_t started_ms)
{
    if (interrupt_has_come() || (status != -EBUSY && status != -ECONNRESET) ||
        refresh_sandbox(work, id_of(work), &(struct error){""}) < 0 || work->is_gone ||
        has_state(work, "paused"))
        return false;
    usleep(STOP_POLL_MS * 1000);
    if (status == -EBUSY && !has_state(work, "stopped") &&
        clock_now_ms() - started_ms < 2 * STOP_SYNC_WAIT_MS)
        return true;
    return ++*tries < PULL_TRIES;
}

/* Once the folder has changed, a failure is no reason to try again. */
static int pull_workspace_once(struct work *work, bool checks_accepts, struct pulled *pulled,
                               struct error *error)
{
    CLEANUP(session_release) struct session session = SESSION_NONE;
    CLEANUP(pull_release) struct pull pull = {0};
    int status = session_open(&session, work->invocation, work->sandbox,
                              json_text(work->origin, "workspace"), error);

    if (status == 0)
        status = pull_plan(&pull, &session, json_object_get(work->origin, "policy_files"), error);

    const char *unused = status == 0 && checks_accepts && !json_object_get(work->origin, "copy_out")
                             ? hold_find_unused(&pull.hold, work->invocation)
                             : NULL;
    if (unused)
        return FAIL(
            error, -EINVAL,
            "--accept %s: no such file is held; 'postern workspace diff %s' lists those that are",
            unused, name_of(work));
    if (status == 0 && interrupt_has_come())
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
    pulled->leaves_extras =
        pulled->report.counts[REPORT_IGNORED] > 0 || pulled->report.counts[REPORT_WITHHELD] > 0;
    TEXT_COPY(pulled->guest_path, slice_of(session.remote.path));
    work_set_fingerprint(work, session.remote.path, pull.changes.fingerprint);
    return 0;
}

/* A copy that was cut short, or had files withheld, goes to the same place the next time. */
static int copy_out_once(struct work *work, json_t *entry, struct pulled *pulled,
                         struct error *error)
{
    const struct remote remote = {work->invocation, id_of(work), json_text(entry, "guest"), NULL};
    const size_t withheld = pulled->report.counts[REPORT_WITHHELD];
    struct copy_out copy = {json_text(entry, "host"),
                            .policy_files = json_object_get(work->origin, "policy_files"),
                            .report = &pulled->report};
    struct stat facts;
    uint64_t fingerprint;
    int status = guest_files_take_fingerprint(&remote, &fingerprint, error);

    if (status < 0)
        return status;
    work_set_fingerprint(work, remote.path, fingerprint);
    if (json_equal(json_object_get(entry, "copied"), json_object_get(work->paths, remote.path)))
        return 0;
    if (!json_object_get(entry, "becomes_local")) {
        json_object_set_new(entry, "becomes_local",
                            json_boolean(stat(copy.local, &facts) < 0 || !S_ISDIR(facts.st_mode)));
        if ((status = work_store(work, false, error)) < 0)
            return status;
    }
    copy.becomes_local = json_is_true(json_object_get(entry, "becomes_local"));
    status = copy_out(&remote, &copy, error);
    if (status == 0 && pulled->report.counts[REPORT_WITHHELD] > withheld)
        pulled->leaves_work = true;
    else if (status == 0)
        json_object_set(entry, "copied", json_object_get(work->paths, remote.path));
    return status;
}

/* A copy that fails does not stop the others. */
static void copy_all_out(struct work *work, struct pulled *pulled)
{
    json_t *entry;
    size_t i;

    json_array_foreach(json_object_get(work->origin, "copy_out"), i, entry) {
        const uint64_t started_ms = clock_now_ms();
        struct error error = {"interrupted"};
        unsigned tries = 0;
        int status = -EINTR;

        while (!interrupt_has_come() && (status = copy_out_once(work, entry, pulled, &error)) < 0 &&
               is_worth_another_try(work, status, &tries, started_ms))
            continue;
        if (status == 0)
            continue;
        if (pulled->copy_status < 0)
            log_line("%s", pulled->copy_error.text);
        pulled->copy_status = FAIL(&pulled->copy_error, -EIO, "--copy-out: %.700s", error.text);
        pulled->leaves_work |= status != -ENOENT;
    }
}

int work_pull(struct work *work, bool checks_accepts, struct pulled *pulled, struct error *error)
{
    const uint64_t started_ms = clock_now_ms();
    unsigned tries = 0;
    int status = 0;

    *pulled = (struct pulled){.report = report_new()};
    work->invocation->restart_wait_ms = WORK_RESTART_WAIT_MS;
    while (json_object_get(work->origin, "workspace") &&
           (status = pull_workspace_once(work, checks_accepts, pulled, error)) < 0 &&
           is_worth_another_try(work, status, &tries, started_ms))
        continue;
    if (status < 0)
        return interrupt_has_come()
                   ? FAIL(error, -EINTR, "interrupted, and the folder is as it was")
                   : status;
    copy_all_out(work, pulled);

    const struct remote remote = {work->invocation, id_of(work), "", NULL};
    status = report_record(&pulled->report, &remote, error);
    return status < 0 ? status : work_store(work, !pulled->leaves_work, error);
}

void work_print(const struct work *work, const struct pulled *pulled, FILE *json_to)
{
    const struct report *report = &pulled->report;
    const json_t *each;
    size_t i;

    if (!option_value(work->invocation, OPTION_JSON)) {
        if (pulled->has_workspace || report->counts[REPORT_WITHHELD] > 0)
            report_print(report, pulled->has_workspace ? "workspace" : "--copy-out");
        return;
    }

    CLEANUP(json_release) json_t *facts = report_describe(report);
    if (json_to == stdout) {
        json_object_set_new(facts, "work", json_string(pulled->leaves_work ? "waiting" : "none"));
        print_json(facts);
        return;
    }
    json_array_foreach(json_object_get(facts, "changes"), i, each)
        if (json_dumpf(each, json_to, JSON_COMPACT | JSON_ENSURE_ASCII) == 0)
            fputc('\n', json_to);
    json_array_foreach(report->notes, i, each)
        print_note(json_string_value(each));
}

static void advise_on_ignored(const struct work *work, const struct pulled *pulled,
                              const char *how_long)
{
    if (pulled->report.counts[REPORT_IGNORED] > 0)
        log_line("what git ignores stays in the sandbox%s; to get it: postern cp %s:%s/PATH PATH",
                 how_long, name_of(work), pulled->guest_path);
}

void work_advise_pull(const struct work *work, const struct pulled *pulled)
{
    const char *name = name_of(work);

    if (pulled)
        advise_on_ignored(work, pulled, "");
    if (pulled && pulled->report.counts[REPORT_WITHHELD] > 0 &&
        json_object_get(work->origin, "workspace"))
        log_line("to read what is withheld: postern workspace diff %s", name);
    if (pulled && pulled->report.counts[REPORT_WITHHELD] > 0)
        log_line("to take a file that is withheld: postern workspace pull %s --accept PATH", name);
    else if (!pulled || pulled->leaves_work)
        log_line("to finish the pull: postern workspace pull %s", name);
    if (!pulled || pulled->leaves_work)
        log_line("%s is kept until its work is pulled, or discarded with: postern rm --force %s",
                 name, name);
}

static void stop(const struct work *work)
{
    const struct target target = client_sandbox_target(id_of(work), "/kill");
    struct error error;

    if (client_call(work->invocation, &(struct request){"POST", .target = target.text}, NULL,
                    &error) < 0)
        log_line("cannot stop the sandbox: %s", error.text);
}

static void forget_session(const struct work *work)
{
    CLEANUP(folder_release) struct folder folder = FOLDER_NONE;
    struct error ignored;

    if (json_object_get(work->origin, "workspace") &&
        folder_open(&folder, json_text(work->origin, "workspace"), &ignored) == 0 &&
        folder_lock(&folder, false, &ignored) == 0)
        sessions_prune(&folder, work->invocation);
}

void work_conclude(struct work *work, const struct pulled *pulled)
{
    struct error error;

    if (interrupt_has_come())
        work->invocation->restart_wait_ms = 0;
    if (!pulled || pulled->leaves_work) {
        work_advise_pull(work, pulled);
        stop(work);
    } else if (pulled->leaves_extras &&
               patch(work, json_pack("{sb}", "linger", true), &error) == 0) {
        advise_on_ignored(work, pulled, " for an hour (vm.keep_stopped)");
        if (pulled->report.counts[REPORT_WITHHELD] > 0)
            log_line(
                "to take those settings within an hour: postern workspace pull %s --accept PATH",
                name_of(work));
        if (pulled->copy_status < 0)
            log_line(
                "the sandbox is kept for an hour (vm.keep_stopped); see: postern cp %s:PATH PATH",
                name_of(work));
        stop(work);
    } else if (client_remove(work->invocation, id_of(work), REMOVE_PLAINLY, &error) == 0) {
        forget_session(work);
    } else {
        log_line("%s", error.text);
        stop(work);
    }
}
