/* The `postern workspace` commands. */
#include <unistd.h>

#include "cli/base/interrupt.h"
#include "cli/commands/commands.h"
#include "cli/render/output.h"
#include "cli/workspace/guest/guest_files.h"
#include "cli/workspace/pull/pull.h"
#include "cli/workspace/push/push.h"
#include "cli/workspace/push/upload.h"
#include "cli/workspace/state/folder_lock.h"
#include "cli/workspace/work_summary.h"
#include "lib/base/file.h"
#include "lib/base/log.h"

enum {
    MATCHES_NOTHING = 1 /* a fingerprint that no real tree of files is expected to have */
};

static void print_report(const struct invocation *invocation, const struct change_report *report,
                         const char *title)
{
    CLEANUP(json_release)
    json_t *description = option_value(invocation, OPTION_JSON) ? report_describe(report) : NULL;

    if (description)
        print_json(description);
    else
        report_print(report, title);
}

/* Whether the sandbox belongs to a finished `run`. Such a sandbox is removed once it is pulled. */
static bool is_left_from_run(const struct tracked_work *work)
{
    return json_is_true(json_object_get(work->sandbox, "ephemeral")) &&
           strcmp(json_text(work->sandbox, "state"), "stopped") == 0;
}

int command_workspace_pull(struct invocation *invocation, struct error *error)
{
    CLEANUP(work_release) struct tracked_work work = {0};
    CLEANUP(pull_result_release) struct pull_result pulled = {0};
    const char *folder;
    int status = work_open(&work, invocation, invocation->operands[0], error);

    if (status == 0 && !json_object_get(work.origin, "copy_out"))
        status = work_find_folder(&work, &folder, error);
    if (status < 0)
        return status;
    interrupt_catch(true);
    status = work_pull(&work, true, &pulled, error);
    if (status == 0 || pulled.has_workspace)
        work_print(&work, &pulled, stdout);
    if (status == 0 && is_left_from_run(&work))
        work_finish_run(&work, &pulled);
    else if (status == 0 || status == -EINTR)
        work_print_advice(&work, status == 0 ? &pulled : NULL);
    else if (status == -ENODATA)
        log_line("the folder is as it was; to copy the files alone: postern cp %s:. DIR",
                 json_text(work.sandbox, "name"));
    if (status == 0 && pulled.copy_status < 0)
        return FAIL(error, -EIO, "%s", pulled.copy_error.text);
    return status;
}

/*
 * On a terminal, replaces control characters, because the guest could have put escapes in a file.
 */
static void print_patch(struct slice patch)
{
    if (!isatty(STDOUT_FILENO)) {
        fwrite(patch.size ? patch.data : "", 1, patch.size, stdout);
        return;
    }
    while (patch.size > 0) {
        uint32_t point;
        const size_t size = utf8_decode(patch, &point);
        if (point == '\n' || point == '\t' ||
            (unicode_is_printable(point) && point != UNICODE_REPLACEMENT))
            fwrite(patch.data, 1, size, stdout);
        else
            putchar('?');
        patch = slice_skip(patch, size);
    }
}

static void print_diff_as_json(const struct workspace_pull *pull, struct slice patch)
{
    CLEANUP(json_release) json_t *description = report_describe(&pull->report);
    CLEANUP(buffer_free) struct buffer quoted = BUFFER_UP_TO(8 * patch.size + KIB);

    buffer_add_json_string(&quoted, patch);
    json_object_set_new(
        description, "patch",
        json_loadb(quoted.storage, buffer_size(&quoted), JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL));
    print_json(description);
}

int command_workspace_diff(struct invocation *invocation, struct error *error)
{
    CLEANUP(work_release) struct tracked_work work = {0};
    CLEANUP(session_release) struct workspace_session session = SESSION_NONE;
    CLEANUP(pull_release) struct workspace_pull pull = {0};
    CLEANUP(file_unmap) struct slice patch = {0};
    CLEANUP(fd_close) int output = -1;
    const char *folder;
    int status = work_open(&work, invocation, invocation->operands[0], error);

    if (status == 0)
        status = work_find_folder(&work, &folder, error);
    if (status == 0)
        status = session_open(&session, invocation, work.sandbox, folder, error);
    if (status == 0)
        status = pull_plan(&pull, &session, json_object_get(work.origin, "policy_files"), error);
    if (status == 0 &&
        (status = output = folder_create_file(&session.folder, "scratch/patch", error)) >= 0)
        status = pull_write_diff(&pull, option_value(invocation, OPTION_STAT),
                                 !isatty(STDOUT_FILENO), output, error);
    if (status == 0 && (status = file_map(output, &patch)) < 0)
        return FAIL_CAUSE(error, status, "cannot read the patch");
    if (status < 0)
        return status;
    folder_release(&session.folder); /* unlock now: a pager may block the output for a long time */
    if (option_value(invocation, OPTION_JSON)) {
        print_diff_as_json(&pull, patch);
        return 0;
    }
    print_patch(patch);
    fflush(stdout);
    report_print(&pull.report, "a pull would give");
    return 0;
}

/* Fails if the guest may have files of its own at the path, which an upload would overwrite. */
static int check_guest_path_unused(struct tracked_work *work, const struct remote_path *remote,
                                   struct error *error)
{
    CLEANUP(json_release) json_t *list = NULL;
    uint64_t fingerprint = 0;
    int status = client_get(work->invocation, client_sandbox_target(remote->sandbox, "/execs").text,
                            &list, error);

    if (status == 0 && json_array_size(json_object_get(list, "execs")) > 0)
        status = guest_files_take_fingerprint(remote, &fingerprint, error);
    if (fingerprint != 0)
        return FAIL(error, -EINVAL,
                    "%s has run commands and has files in %s, which a folder would replace",
                    json_text(work->sandbox, "name"), remote->path);
    return status;
}

static int upload_folder(struct tracked_work *work, const char *folder, struct error *error)
{
    const char *workdir = json_text(work->sandbox, "workdir");
    const struct remote_path remote = {work->invocation, json_text(work->sandbox, "id"),
                                       workdir[0] ? workdir : SESSION_GUEST_PATH, NULL};
    CLEANUP(upload_release) struct workspace_upload upload = UPLOAD_NONE;
    struct transfer_size size;
    uint64_t fingerprint = 0;
    int status = check_guest_path_unused(work, &remote, error);

    if (status == 0)
        status = transfer_read_limits(work->invocation, &size, error);
    if (status == 0)
        status = upload_prepare(&upload, work->invocation, folder, remote.path, &size, error);
    if (status == 0)
        status = upload_send(&upload, work->sandbox, error);
    if (status == 0)
        status = upload_save_baseline(&upload, &fingerprint, error);
    if (status < 0)
        return status;
    map_put_text(work->origin, "workspace", upload.session.folder.path);
    work_set_fingerprint(work, remote.path, fingerprint);
    return work_store(work, true, error);
}

/* Adjusts the stored fingerprint, so that the pushed files do not count as the guest's work. */
static int push_changes(struct tracked_work *work, const char *folder, struct error *error)
{
    CLEANUP(session_release) struct workspace_session session = SESSION_NONE;
    CLEANUP(push_release) struct workspace_push push = {0};
    uint64_t difference = 0, pulled = 0;
    int status = session_open(&session, work->invocation, work->sandbox, folder, error);

    if (status == 0)
        status = push_run(&push, &session, &difference, error);
    if (status < 0)
        return status;
    print_report(work->invocation, &push.report, "pushed");
    ignore_result(slice_to_number(slice_of(json_text(work->paths, session.remote.path)), 16,
                                  UINT64_MAX, &pulled));
    work_set_fingerprint(work, session.remote.path, pulled + difference);
    return work_store(work, true, error);
}

int command_workspace_push(struct invocation *invocation, struct error *error)
{
    CLEANUP(work_release) struct tracked_work work = {0};
    const char *given = invocation->operands[1], *folder;
    char real[PATH_MAX];
    int status = work_open(&work, invocation, invocation->operands[0], error);

    if (status < 0)
        return status;
    if (given && !json_object_get(work.origin, "workspace"))
        return upload_folder(&work, given, error);
    if ((status = work_find_folder(&work, &folder, error)) < 0)
        return status;
    if (given && (!realpath(given, real) || strcmp(real, folder) != 0))
        return FAIL(error, -EINVAL, "%s has the workspace %s already", invocation->operands[0],
                    folder);
    if (strcmp(json_text(work.sandbox, "state"), "stopped") == 0)
        return FAIL(error, -EINVAL, "%s has stopped, so it can only be read",
                    invocation->operands[0]);
    return push_changes(&work, folder, error);
}

/* After an undo, marks the sandbox's work as not pulled, if the sandbox still exists. */
static void mark_work_waiting(struct invocation *invocation, const struct host_folder *folder,
                              const char *sandbox_id)
{
    CLEANUP(work_release) struct tracked_work work = {0};
    CLEANUP(json_release) json_t *description = NULL;
    const struct path_buffer file =
        path_join(path_join("sandboxes", slice_of(sandbox_id)).text, SLICE("session.json"));
    struct error ignored;

    invocation->without_gateway = DO_NOT_START;
    if (folder_read_json(folder, file.text, &description, &ignored) < 0 ||
        work_open(&work, invocation, sandbox_id, &ignored) < 0)
        return;
    work_set_fingerprint(&work, json_text(description, "guest_path"), MATCHES_NOTHING);
    ignore_result(work_store(&work, true, &ignored));
}

int command_workspace_undo(struct invocation *invocation, struct error *error)
{
    CLEANUP(folder_release) struct host_folder folder = FOLDER_NONE;
    CLEANUP(report_release) struct change_report report = report_new();
    char title[128];
    int status =
        folder_open(&folder, invocation->operands[0] ? invocation->operands[0] : ".", error);

    if (status == 0)
        status = folder_lock(&folder, false, error);
    if (status == 0)
        status = journal_recover(&folder, error);
    if (status == 0 && (status = journal_undo(&folder, &report, error)) == 0) {
        TEXT_FORMAT(title, "undid the pull from %s", report.sandbox);
        print_report(invocation, &report, title);
        mark_work_waiting(invocation, &folder, report.sandbox_id);
    }
    return MIN(status, 0);
}
