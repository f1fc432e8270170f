#include "control/api/handlers/files.h"

#include <limits.h>

#include "control/api/handlers/status.h"
#include "control/api/handlers/vm.h"
#include "control/api/server/stream_proxy.h"
#include "control/vm/launch_spec.h"
#include "control/vm/rescue.h"
#include "control/vm/work.h"
#include "lib/base/file.h"
#include "lib/base/text.h"
#include "lib/files/path.h"

#define TAR "application/x-tar"
#define BYTES "application/octet-stream"

enum {
    TRANSFER_WAIT_MS = 3700000, /* longer than the keeper's */
    CHANGES_MAX = 1000,
};

static const struct transfer_type {
    const char *method, *format;
    const char *kind; /* of microvm/agent/transfer.h */
    const char *event, *type;
    bool writes;
} transfer_types[] = {
    {"GET", "raw", "read", "download", BYTES, false},
    {"GET", "tar", "pack", "download", TAR, false},
    {"GET", "list", "list", "list", JSON_LINES, false},
    {"GET", "manifest", "manifest", "list", BYTES, false},
    {"GET", "fingerprint", "fingerprint", "list", "text/plain", false},
    {"POST", "tar", "choose", "download", TAR, false},
    {"POST", "collect", "collect", "download", TAR, false},
    {"POST", "update", "update", "upload", BYTES, true},
    {"PUT", "raw", "write", "upload", NULL, true},
    {"PUT", "tar", "unpack", "upload", NULL, true},
    {"PUT", "copy", "place", "upload", NULL, true},
};

/* Without what a path may end in: "/", or "/." for a directory's contents. */
static struct slice without_ending(const char *path)
{
    struct slice rest = slice_of(path);

    if (!slice_strip_suffix(&rest, "/."))
        slice_strip_suffix(&rest, "/");
    return slice_is(rest, ".") ? SLICE("") : rest;
}

/* One that is still relative starts from the user's home. */
static int settle_path(const struct api_call *call, const char *asked, char path[PATH_MAX],
                       struct error *error)
{
    const struct config *config = control_config(call->control);
    const char *workdir =
        asked[0] == '/' ? "" : json_text(vm_request(call->sandbox->vm), "workdir");
    struct slice given = slice_of(asked);

    while (given.size > 2 && slice_strip_prefix(&given, "./"))
        continue;
    text_format(path, PATH_MAX, "%.*s%s%.*s", SLICE_ARGS(without_ending(workdir)),
                workdir[0] ? "/" : "", SLICE_ARGS(given));

    struct slice bare = without_ending(path);
    const bool is_special = guest_path_is_special(bare);
    bool is_allowed = config->files.path_count == 0;
    slice_strip_prefix(&bare, "/");
    if (!asked[0] || (bare.size > 0 && !path_is_plain(bare)))
        return FAIL(error, -EINVAL, "give path, with no '..' or '//' in it");
    for (size_t i = 0; path[0] == '/' && i < config->files.path_count; i++)
        is_allowed |= path_is_within(bare, slice_of(config->files.paths[i]));
    if (is_special ||
        (path[0] == '/' && bare.size == 0 && !slice_is(call->exchange->request.method, "PUT")))
        return FAIL(error, -EPERM,
                    "/proc, /sys and /dev hold no files to move, so choose a path beside them");
    return is_allowed
               ? 0
               : FAIL(error, -EPERM, "%.300s is outside the config's files.allowed_paths", path);
}

int files_resolve_directory(const struct api_call *call, const char *asked, char path[PATH_MAX],
                            struct error *error)
{
    const int status = settle_path(call, asked, path, error);

    if (status == 0)
        path[without_ending(path).size] = '\0';
    return status;
}

static int record_transfer(const struct sandbox *sandbox, const char *event, const json_t *context,
                           const struct order_done_message *answer)
{
    struct record record;

    record_begin(&record, RECORD_FILE, &sandbox->link.identity);
    record_add_text(&record, FIELD_EVENT, event);
    record_add_text(&record, FIELD_PATH, json_text(context, "path"));
    record_add_text(&record, FIELD_USER, json_text(context, "user"));
    if (answer) {
        record_add_number(&record, FIELD_SIZE, answer->size);
        record_add_number(&record, FIELD_FILES, answer->files);
        record_add_text(&record, FIELD_DETAIL, answer->status < 0 ? answer->error.text : NULL);
    }
    return recorder_write(&sandbox->control->worker.recorder, &record);
}

static void record_end(struct sandbox *sandbox, struct keeper_request *order,
                       struct order_done_message *answer)
{
    ignore_result(
        record_transfer(sandbox, answer->status < 0 ? "abort" : "done", order->context, answer));
}

static void record_end_of_writing(struct sandbox *sandbox, struct keeper_request *order,
                                  struct order_done_message *answer)
{
    work_note_activity(sandbox->vm);
    record_end(sandbox, order, answer);
}

/* A download is whole once the keeper has said so and all of it has been read, in either order. */
static void on_arrival(struct stream_proxy *proxy)
{
    if (buffer_size(&proxy->download) > 0)
        stream_proxy_send(proxy, buffer_slice(&proxy->download));
    buffer_clear(&proxy->download);
    if (proxy->has_ended && proxy->is_done)
        stream_proxy_finish(proxy);
}

static void on_done(struct api_call *call)
{
    const struct order_done_message *answer = &call->control->order_answer;
    struct stream_proxy *proxy = call->state;

    if (answer->status < 0 || !proxy->type)
        stream_close(&proxy->stream);
    if (!lifecycle_check_answer(call, PROBLEM_FILE_UNKNOWN))
        return;
    if (!proxy->type) {
        call_reply(call, 200,
                   json_pack("{sI sI}", "files", (json_int_t)answer->files, "size",
                             (json_int_t)answer->size));
        return;
    }
    call->sandbox = NULL;
    proxy->is_done = true;
    on_arrival(proxy);
}

static json_t *describe_command(const struct vm *vm, const struct transfer_type *form,
                                const char *path)
{
    const json_t *mount;
    size_t i;

    json_array_foreach(json_object_get(vm_request(vm), "mounts"), i, mount)
        if (strcmp(form->kind, "unpack") == 0 &&
            slice_equal(without_ending(path), without_ending(json_string_value(mount))))
            return json_pack("[so]", "fill", json_sprintf("%zu", i));
    return json_pack("[ss]", form->kind, path);
}

static void fail_for_the_log(struct api_call *call)
{
    if (call_require_audit_log(call)) /* so it knows no better cause */
        call_fail(call, PROBLEM_UNAVAILABLE, "%s", reason_describe(REASON_LOG_FULL)->meaning);
}

static void start(struct api_call *call, const struct transfer_type *form, const char *path,
                  const char *user)
{
    const struct config *config = control_config(call->control);
    CLEANUP(json_release) json_t *context = json_pack("{ss ss}", "path", path, "user", user);

    if (record_transfer(call->sandbox, form->event, context, NULL) < 0) {
        fail_for_the_log(call);
        return;
    }

    CLEANUP(fd_close)
    int socket = stream_proxy_open(call, form->type, strcmp(form->method, "GET") != 0, on_arrival);
    if (socket < 0)
        return;

    struct error error;
    struct keeper_request *order =
        rescue_order(call->sandbox,
                     json_pack("{ss s{so ss} sI sI}", "order", "transfer", "request", "command",
                               describe_command(call->sandbox->vm, form, path), "user", user,
                               "size_max", (json_int_t)config->files.size_max, "count_max",
                               (json_int_t)config->files.count_max),
                     &socket, 1, &error);
    if (!order) {
        call_fail(call, PROBLEM_UNAVAILABLE, "%s", error.text);
        return;
    }
    order->done = form->writes ? record_end_of_writing : record_end;
    order->context = json_incref(context);
    if (form->writes)
        work_note_activity(call->sandbox->vm);
    call_wait(call, &order->waiters, on_done, TRANSFER_WAIT_MS);
}

/* These take a path in the one spelling that a sandbox's work has too. */
static bool is_for_workspaces(const struct transfer_type *form)
{
    return slice_is_among(slice_of(form->kind), "manifest fingerprint collect");
}

static void transfer(struct api_call *call, const char *method, const char *usual_format)
{
    CLEANUP(json_release) json_t *options = call_read_query(call, "path format user");
    const char *format =
        json_object_get(options, "format") ? json_text(options, "format") : usual_format;
    const struct transfer_type *form = transfer_types;
    char path[PATH_MAX];
    struct error error;

    while (form < transfer_types + ARRAY_SIZE(transfer_types) &&
           (strcmp(form->method, method) != 0 || strcmp(form->format, format) != 0))
        form++;

    const bool is_known = form < transfer_types + ARRAY_SIZE(transfer_types);
    if (!options || !call_find_vm(call, is_known && form->writes ? NEEDS_RUNNING : NEEDS_DISK))
        return;

    const int status = !is_known ? FAIL(&error, -EINVAL, "%s has no format '%.20s'", method, format)
                       : is_for_workspaces(form)
                           ? files_resolve_directory(call, json_text(options, "path"), path, &error)
                           : settle_path(call, json_text(options, "path"), path, &error);
    if (status < 0)
        call_fail(call, status == -EPERM ? PROBLEM_FORBIDDEN : PROBLEM_BAD_REQUEST, "%s",
                  error.text);
    else
        start(call, form, path,
              json_text(json_object_get(options, "user") ? options : vm_request(call->sandbox->vm),
                        "user"));
}

void files_get(struct api_call *call)
{
    transfer(call, "GET", "raw");
}

void files_put(struct api_call *call)
{
    transfer(call, "PUT", "raw");
}

void files_post(struct api_call *call)
{
    transfer(call, "POST", "tar");
}

static bool is_change(const json_t *change)
{
    return body_check_members(change, "path change size", &(struct error){0}) == 0 &&
           json_text(change, "path")[0] &&
           slice_is_among(slice_of(json_text(change, "change")),
                          "added changed deleted conflict withheld");
}

void files_record_changes(struct api_call *call)
{
    const json_t *changes = json_object_get(call->body, "changes"), *change;
    bool is_valid = json_is_array(changes) && json_array_size(changes) <= CHANGES_MAX;
    struct record record;
    size_t i;

    json_array_foreach(changes, i, change)
        is_valid &= is_change(change);
    if (!is_valid) {
        call_fail(call, PROBLEM_BAD_REQUEST,
                  "changes must be an array of up to %d {\"path\", \"change\", \"size\"}",
                  CHANGES_MAX);
        return;
    }
    if (!call_find_vm(call, NEEDS_KEEPER))
        return;
    json_array_foreach(changes, i, change) {
        record_begin(&record, RECORD_FILE, &call->sandbox->link.identity);
        record_add_text(&record, FIELD_EVENT, json_text(change, "change"));
        record_add_text(&record, FIELD_PATH, json_text(change, "path"));
        if (json_object_get(change, "size"))
            record_add_number(&record, FIELD_SIZE, json_count(change, "size"));
        if (recorder_write(&call->control->worker.recorder, &record) < 0) {
            fail_for_the_log(call);
            return;
        }
    }
    call_reply_no_content(call);
}
