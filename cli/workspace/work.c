#include "cli/workspace/work.h"

#include <inttypes.h>

#include "cli/workspace/guest/guest_files.h"
#include "cli/workspace/hold/policy_files.h"

struct tracked_work work_new(struct invocation *invocation, json_t *sandbox)
{
    return (struct tracked_work){invocation, json_incref(sandbox), json_object(),
                                 .origin = json_object()};
}

int work_refresh(struct tracked_work *work, const char *name, struct error *error)
{
    CLEANUP(response_release) struct api_response response = RESPONSE_NONE;
    const struct api_target target = client_sandbox_target(name, "");
    json_t *sandbox = NULL;
    int status = client_open(work->invocation, &(struct api_request){"GET", .target = target.text},
                             &response, error);

    work->is_gone = strcmp(response.code, "sandbox_unknown") == 0;
    if (status == 0 && (status = response_read_json(&response, &sandbox, error)) == 0) {
        json_decref(work->sandbox);
        work->sandbox = sandbox;
        work->is_gone = strcmp(json_text(sandbox, "state"), "removing") == 0;
    }
    return status;
}

int work_open(struct tracked_work *work, struct invocation *invocation, const char *name,
              struct error *error)
{
    CLEANUP(json_release) json_t *reply = NULL;

    *work = (struct tracked_work){.invocation = invocation};

    int status = work_refresh(work, name, error);
    if (status == 0)
        status = client_get(invocation, client_sandbox_target(work_id(work), "/work").text, &reply,
                            error);
    work->paths = json_incref(json_object_get(reply, "paths"));
    work->origin = json_unescape(json_object_get(reply, "origin"));
    return status;
}

void work_release(struct tracked_work *work)
{
    json_release(&work->sandbox);
    json_release(&work->paths);
    json_release(&work->origin);
}

static json_t *format_fingerprint(uint64_t fingerprint)
{
    return json_sprintf("%016" PRIx64, fingerprint);
}

void work_set_fingerprint(struct tracked_work *work, const char *guest_path, uint64_t fingerprint)
{
    json_object_set_new(work->paths, guest_path, format_fingerprint(fingerprint));
}

int work_add_copy_out(struct tracked_work *work, const char *guest_path, const char *host_path,
                      struct error *error)
{
    const struct remote_path remote = {work->invocation, work_id(work), guest_path, NULL};
    json_t *entry = json_object();
    uint64_t fingerprint;

    map_put_text(entry, "guest", guest_path);
    map_put_text(entry, "host", path_make_absolute(host_path).text);
    if (!json_object_get(work->origin, "copy_out"))
        json_object_set_new(work->origin, "copy_out", json_array());
    json_array_append_new(json_object_get(work->origin, "copy_out"), entry);

    const int status = guest_files_take_fingerprint(&remote, &fingerprint, error);
    if (status < 0)
        return FAIL_CONTEXT(error, status, "--copy-out");
    work_set_fingerprint(work, guest_path, fingerprint);
    return 0;
}

void work_add_policy_files(struct tracked_work *work, const json_t *policy_files)
{
    if (json_object_size(policy_files) > 0 && !json_object_get(work->origin, "policy_files"))
        json_object_set_new(work->origin, "policy_files", json_object());
    policy_files_merge(json_object_get(work->origin, "policy_files"), policy_files);
}

static int patch_work(const struct tracked_work *work, json_t *body, struct error *error)
{
    const struct api_target target = client_sandbox_target(work_id(work), "/work");
    CLEANUP(json_release) json_t *owned_body = body;

    return client_call(work->invocation,
                       &(struct api_request){"PATCH", target.text, .body = owned_body}, NULL,
                       error);
}

int work_store(const struct tracked_work *work, bool with_paths, struct error *error)
{
    return patch_work(work,
                      json_pack("{so sO*}", "origin", json_escape(work->origin), "paths",
                                with_paths ? work->paths : NULL),
                      error);
}

int work_linger(const struct tracked_work *work, struct error *error)
{
    return patch_work(work, json_pack("{sb}", "linger", true), error);
}

int work_is_waiting(struct invocation *invocation, const char *name, struct error *error)
{
    CLEANUP(json_release) json_t *reply = NULL;
    const int status =
        client_get(invocation, client_sandbox_target(name, "/work?check=true").text, &reply, error);

    return status < 0 ? status : strcmp(json_text(reply, "work"), "none") != 0;
}

int work_find_folder(const struct tracked_work *work, const char **folder, struct error *error)
{
    *folder = json_text(work->origin, "workspace");
    return (*folder)[0] ? 0
                        : FAIL(error, -EINVAL,
                               "%s has no workspace; --workspace DIR gives a new sandbox one",
                               work_name(work));
}

bool work_is_gone(struct tracked_work *work)
{
    ignore_result(work_refresh(work, work_id(work), &(struct error){0}));
    return work->is_gone;
}
