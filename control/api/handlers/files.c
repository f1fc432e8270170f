/*
 * /v1/sandboxes/{id}/files. control relays the bytes without reading them; the keeper checks them.
 */
#include <limits.h>

#include "control/api/handlers/common.h"
#include "control/api/handlers/handlers.h"
#include "control/api/server/call.h"
#include "control/api/server/problem.h"
#include "control/api/server/stream_proxy.h"
#include "control/base/body.h"
#include "control/base/process.h"
#include "control/sandbox/sandbox.h"
#include "control/vm/keeper_client.h"
#include "control/vm/launch_spec.h"
#include "control/vm/rescue.h"
#include "control/vm/vm.h"
#include "control/vm/work_state.h"
#include "lib/base/file.h"
#include "lib/base/text.h"
#include "lib/files/path.h"

#define TAR "application/x-tar"
#define BYTES "application/octet-stream"

enum {
    TRANSFER_WAIT_MS = 3700000, /* longer than the keeper's own limit */
    CHANGES_MAX = 1000,
};

static const struct transfer_type {
    const char *method, *format;
    const char *kind;         /* the guest agent's name for the transfer */
    const char *event;        /* in the audit record */
    const char *content_type; /* of the response; NULL if the response is a summary in JSON */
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

/* Strips a final "/", or the "/." that means a directory's contents. */
static struct slice without_ending(const char *path)
{
    struct slice rest = slice_of(path);

    if (!slice_strip_suffix(&rest, "/."))
        slice_strip_suffix(&rest, "/");
    return slice_is(rest, ".") ? SLICE("") : rest;
}

/*
 * Resolves a path against the working directory. One that is still relative starts at the user's
 * home.
 */
static int resolve_path(const struct api_call *call, const char *asked, char path[PATH_MAX],
                        struct error *error)
{
    const struct config *config = control_config(&call->control->process);
    const struct launch_spec *spec = &call->sandbox->vm->spec;
    const char *workdir = asked[0] != '/' && spec->workdir ? spec->workdir : "";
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
    if (!is_allowed)
        return FAIL(error, -EPERM, "%.300s is outside the config's files.allowed_paths", path);
    return 0;
}

int files_resolve_directory(const struct api_call *call, const char *asked, char path[PATH_MAX],
                            struct error *error)
{
    const int status = resolve_path(call, asked, path, error);

    if (status == 0)
        path[without_ending(path).size] = '\0';
    return status;
}

/* `reply` is NULL for the record at the start of the transfer. */
static int record_transfer(const struct sandbox *sandbox, const char *event, const json_t *context,
                           const struct keeper_reply *reply)
{
    struct record record;

    record_begin(&record, RECORD_FILE, &sandbox->link.identity);
    record_add_text(&record, FIELD_EVENT, event);
    record_add_text(&record, FIELD_PATH, json_text(context, "path"));
    record_add_text(&record, FIELD_USER, json_text(context, "user"));
    if (reply) {
        record_add_number(&record, FIELD_SIZE, reply->size);
        record_add_number(&record, FIELD_FILES, reply->files);
        record_add_text(&record, FIELD_DETAIL, reply->status < 0 ? reply->error.text : NULL);
    }
    return control_record_or_fail(sandbox->registry->process, &record);
}

static void on_read_complete(void *sandbox, struct keeper_reply *reply)
{
    ignore_result(
        record_transfer(sandbox, reply->status < 0 ? "abort" : "done", reply->context, reply));
}

static void on_write_complete(void *owner, struct keeper_reply *reply)
{
    struct sandbox *sandbox = owner;

    work_note_activity(&sandbox->vm->work);
    on_read_complete(sandbox, reply);
}

/* A download is complete once the keeper has confirmed it and all of it has been read. */
static void relay_download(struct stream_proxy *proxy)
{
    if (buffer_size(&proxy->download) > 0)
        stream_proxy_send(proxy, buffer_slice(&proxy->download));
    buffer_clear(&proxy->download);
    if (proxy->has_ended && proxy->is_confirmed)
        stream_proxy_finish(proxy);
}

static void on_keeper_reply(struct api_call *call, const void *result)
{
    const struct keeper_reply *reply = result;
    struct stream_proxy *proxy = call->state;

    if (reply->status < 0 || !proxy->type)
        stream_close(&proxy->stream);
    if (!call_check_keeper_reply(call, result, PROBLEM_FILE_UNKNOWN))
        return;
    if (!proxy->type) {
        call_reply(call, 200,
                   json_pack("{sI sI}", "files", (json_int_t)reply->files, "size",
                             (json_int_t)reply->size));
        return;
    }
    call->sandbox = NULL;
    proxy->is_confirmed = true;
    relay_download(proxy);
}

/* Unpacking exactly at a mount point fills that mount, which is a different transfer. */
static json_t *describe_command(const struct launch_spec *spec, const struct transfer_type *type,
                                const char *path)
{
    for (size_t i = 0; i < spec->mount_count; i++)
        if (strcmp(type->kind, "unpack") == 0 &&
            slice_equal(without_ending(path), slice_of(spec->mounts[i])))
            return json_pack("[so]", "fill", json_sprintf("%zu", i));
    return json_pack("[ss]", type->kind, path);
}

/* Fails the call after a record was refused, with the log's own failure if there is one. */
static void fail_for_audit_log(struct api_call *call)
{
    if (call_require_audit_log(call))
        call_fail(call, PROBLEM_UNAVAILABLE, "%s", reason_describe(REASON_LOG_FULL)->meaning);
}

static void start_transfer(struct api_call *call, const struct transfer_type *type,
                           const char *path, const char *user)
{
    const struct config *config = control_config(&call->control->process);
    CLEANUP(json_release) json_t *context = json_pack("{ss ss}", "path", path, "user", user);
    struct vm *vm = call->sandbox->vm;
    struct keeper_client_request *request;
    struct error error;

    if (record_transfer(call->sandbox, type->event, context, NULL) < 0) {
        fail_for_audit_log(call);
        return;
    }

    CLEANUP(fd_close)
    int socket = stream_proxy_open(call, type->content_type, strcmp(type->method, "GET") != 0,
                                   relay_download);

    if (socket < 0)
        return;

    json_t *body = json_pack("{ss s{so ss} sI sI}", "order", "transfer", "request", "command",
                             describe_command(&vm->spec, type, path), "user", user, "size_max",
                             (json_int_t)config->files.size_max, "count_max",
                             (json_int_t)config->files.count_max);

    if (rescue_send_request(vm, body, &socket, 1, &request, &error) < 0) {
        call_fail(call, PROBLEM_UNAVAILABLE, "%s", error.text);
        return;
    }
    request->on_complete = type->writes ? on_write_complete : on_read_complete;
    request->owner = call->sandbox;
    request->context = json_incref(context);
    if (type->writes)
        work_note_activity(&vm->work);
    call_wait_for_keeper(call, request, on_keeper_reply, TRANSFER_WAIT_MS);
}

static const struct transfer_type *find_transfer_type(const char *method, const char *format)
{
    for (size_t i = 0; i < ARRAY_SIZE(transfer_types); i++)
        if (strcmp(transfer_types[i].method, method) == 0 &&
            strcmp(transfer_types[i].format, format) == 0)
            return &transfer_types[i];
    return NULL;
}

static void transfer(struct api_call *call, const char *method, const char *default_format)
{
    CLEANUP(json_release) json_t *options = call_read_query(call, "path format user");
    const char *format =
        json_object_get(options, "format") ? json_text(options, "format") : default_format;
    const struct transfer_type *type = find_transfer_type(method, format);
    const char *user = json_text(options, "user");
    char path[PATH_MAX];
    struct error error;
    int status;

    if (!options || !call_find_vm(call, type && type->writes ? VM_RUNNING_ONLY : VM_NOT_PAUSED))
        return;
    if (!type) {
        call_fail(call, PROBLEM_BAD_REQUEST, "%s has no format '%.20s'", method, format);
        return;
    }
    /* Workspace transfers must spell a path the way that the sandbox's work does. */
    if (slice_is_among(slice_of(type->kind), "manifest fingerprint collect"))
        status = files_resolve_directory(call, json_text(options, "path"), path, &error);
    else
        status = resolve_path(call, json_text(options, "path"), path, &error);
    if (!json_object_get(options, "user") && call->sandbox->vm->spec.user)
        user = call->sandbox->vm->spec.user;
    if (status < 0)
        call_fail_with_error(call, status, &error);
    else
        start_transfer(call, type, path, user);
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
    if (!call_find_vm(call, VM_ANY_STATE))
        return;
    json_array_foreach(changes, i, change) {
        record_begin(&record, RECORD_FILE, &call->sandbox->link.identity);
        record_add_text(&record, FIELD_EVENT, json_text(change, "change"));
        record_add_text(&record, FIELD_PATH, json_text(change, "path"));
        if (json_object_get(change, "size"))
            record_add_number(&record, FIELD_SIZE, json_count(change, "size"));
        if (control_record_or_fail(&call->control->process, &record) < 0) {
            fail_for_audit_log(call);
            return;
        }
    }
    call_reply_no_content(call);
}
