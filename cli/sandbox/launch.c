#include "cli/sandbox/launch.h"

#include <sys/stat.h>

#include "cli/api/client.h"
#include "cli/api/request_body.h"
#include "cli/api/secrets.h"
#include "cli/api/transfer.h"
#include "cli/base/interrupt.h"
#include "cli/base/local_config.h"
#include "cli/render/output.h"
#include "cli/workspace/hold/policy_files.h"
#include "lib/base/log.h"
#include "lib/formats/units.h"
#include "lib/http/websocket.h"
#include "lib/ipc/protocol/keeper.h"
#include "lib/policy/describe/package_gaps.h"

int launch_build_image(struct invocation *invocation, const char *name, json_t **manifest,
                       struct error *error)
{
    CLEANUP(response_release) struct api_response response = RESPONSE_NONE;
    CLEANUP(json_release) json_t *request = json_object(), *event = NULL;
    int status = body_set_string(request, "name", slice_of(name), error);

    if (status == 0)
        status =
            client_open(invocation, &(struct api_request){"POST", "/v1/images", .body = request},
                        &response, error);
    while (status == 0 && (status = response_read_json(&response, &event, error)) == 0 &&
           json_object_get(event, "output")) {
        print_progress(json_text(event, "output"));
        json_release(&event);
    }
    print_progress("");
    if (status == 0 && !json_object_get(event, "image"))
        return FAIL(error, -EIO, "cannot build the image: %s",
                    json_text(json_object_get(event, "error"), "detail"));
    if (status == 0 && manifest)
        *manifest = json_incref(json_object_get(event, "image"));
    return status;
}

int launch_ensure_image(struct invocation *invocation, struct error *error)
{
    CLEANUP(response_release) struct api_response response = RESPONSE_NONE;
    const int status =
        client_open(invocation, &(struct api_request){"GET", .target = "/v1/images/" IMAGE_DEFAULT},
                    &response, error);

    if (strcmp(response.code, "image_unknown") != 0)
        return status;
    log_line("building the guest image, which is done once and takes a minute or two");
    return launch_build_image(invocation, IMAGE_DEFAULT, NULL, error);
}

static int check_source(const struct given_flag *given, struct error *error)
{
    struct path_pair pair;
    struct stat info;

    if (path_pair_parse(given->option, given->value, &pair, error) < 0)
        return -EINVAL;
    if (given->option != OPTION_COPY_OUT && stat(pair.first, &info) < 0)
        return FAIL(error, -EINVAL, "--%s: cannot read %s: %s", option_name(given->option),
                    pair.first, strerror(errno));
    return given->option != OPTION_MOUNT || S_ISDIR(info.st_mode)
               ? 0
               : FAIL(error, -EINVAL, "--mount takes a directory; for a file, use --copy-in");
}

int launch_prepare(struct pending_launch *launch, const char *name_prefix, bool is_ephemeral,
                   struct error *error)
{
    struct invocation *invocation = launch->invocation;
    const char *workspace = option_value(invocation, OPTION_WORKSPACE),
               *workdir = option_value(invocation, OPTION_WORKDIR);
    struct stat info;
    int status = body_build_sandbox(invocation, name_prefix, &launch->request, error);

    if (status == 0)
        status = body_add_launch_options(invocation, launch->request, error);
    for (size_t i = 0; status == 0 && i < invocation->given_count; i++)
        if ((TAKES(MOUNT) | TAKES(COPY_IN) | TAKES(COPY_OUT)) >> invocation->given[i].option & 1)
            status = check_source(&invocation->given[i], error);
    if (status == 0 && (workspace || workdir))
        status = body_set_string(launch->request, "workdir",
                                 slice_of(workdir ? workdir : SESSION_GUEST_PATH), error);
    if (status == 0)
        status = secrets_gather(invocation, json_object_get(launch->request, "policy"),
                                &launch->secrets, error);
    if (status == 0 && workspace && (stat(workspace, &info) < 0 || !S_ISDIR(info.st_mode)))
        status = FAIL(error, -EINVAL, "--workspace: cannot open the directory %s", workspace);
    /*
     * The nonce makes each request unique, so that two runs with the same name never share a
     * sandbox.
     */
    if (status == 0 && is_ephemeral)
        json_object_update_new(
            launch->request,
            json_pack("{ss sb}", "nonce", websocket_new_key().text, "ephemeral", true));
    return status;
}

/* Finds the mistakes in a policy that the default image would not cure. */
static int check_policy(const struct invocation *invocation, const json_t *source,
                        bool lacks_registry, struct error *error)
{
    CLEANUP(free_pointer) struct policy *policy = NULL;
    const struct settings *settings;
    int status = local_config_compile_policy(invocation, source, &policy, NULL, error);

    if (status == 0 && lacks_registry)
        status = local_config_read_registries(invocation, &settings, error);
    if (status < 0 || !lacks_registry)
        return status;

    const struct registry_check check = {&settings->config.registries,
                                         .expects_default_image = true};
    return packages_check_listed(policy, &check, error) < 0
               ? -EINVAL
               : packages_check_named(policy, &check, error);
}

/*
 * Builds the default image if it is missing, which also makes its registries known. The policy is
 * checked first, so that a mistake in it shows before a build that takes minutes.
 */
static int create_sandbox(struct pending_launch *launch, bool *is_new, struct error *error)
{
    struct invocation *invocation = launch->invocation;
    const struct api_request request = {"POST", "/v1/sandboxes", .body = launch->request};
    const char *image = json_text(launch->request, "image");
    CLEANUP(response_release) struct api_response response = RESPONSE_NONE;
    int status = client_open(invocation, &request, &response, error);
    const bool lacks_registry = strcmp(response.code, "registry_unknown") == 0 &&
                                strcmp(json_text(launch->request, "isolation"), "process") != 0;

    if ((lacks_registry || strcmp(response.code, "image_unknown") == 0) &&
        (!image[0] || strcmp(image, IMAGE_DEFAULT) == 0) &&
        (status = check_policy(invocation, json_object_get(launch->request, "policy"),
                               lacks_registry, error)) == 0 &&
        (status = launch_ensure_image(invocation, error)) == 0)
        status = client_open(invocation, &request, &response, error);
    *is_new = response.status == 201 || json_object_get(launch->request, "nonce") ||
              !option_value(invocation, OPTION_NAME);
    return status < 0 ? status : response_read_json(&response, &launch->sandbox, error);
}

static bool is_upload_flag(const struct given_flag *given)
{
    return given->option == OPTION_MOUNT || given->option == OPTION_COPY_IN;
}

/* Skips the check with a snapshot or volumes, because only the gateway knows their sizes. */
static int check_disk_size(const json_t *request, uint64_t needed, struct error *error)
{
    uint64_t disk = VM_DEFAULT_DISK;

    if (json_object_get(request, "snapshot") || json_object_get(request, "volumes") ||
        (json_object_get(request, "disk") &&
         units_parse_size(slice_of(json_text(request, "disk")), &disk, &(struct error){0}) < 0))
        return 0;
    return needed <= disk
               ? 0
               : FAIL(error, -EINVAL,
                      "the files come to %s, and the sandbox's disk has %s; give a larger --disk",
                      units_format_size(needed).text, units_format_size(disk).text);
}

/*
 * Runs before the sandbox is created, because an ephemeral sandbox expires if it is not used soon.
 */
static int prepare_files(struct pending_launch *launch, struct error *error)
{
    struct invocation *invocation = launch->invocation;
    const char *workspace = option_value(invocation, OPTION_WORKSPACE);
    struct transfer_size limits, size;
    uint64_t total = 0;
    struct path_pair pair;

    if (!workspace && !option_value(invocation, OPTION_MOUNT) &&
        !option_value(invocation, OPTION_COPY_IN))
        return 0;

    int status = transfer_read_limits(invocation, &limits, error);
    for (size_t i = 0; status == 0 && i < invocation->given_count; i++) {
        const struct given_flag *given = &invocation->given[i];
        size = limits;
        if (is_upload_flag(given) &&
            (status = path_pair_parse(given->option, given->value, &pair, error)) == 0)
            status = transfer_measure_tree(pair.first, &size, error);
        else if (given->option == OPTION_WORKSPACE)
            status = upload_prepare(&launch->upload, invocation, workspace,
                                    json_text(launch->request, "workdir"), &size, error);
        total += size.size;
    }
    return status < 0 ? status : check_disk_size(launch->request, total, error);
}

static int upload_flag_paths(struct pending_launch *launch, enum cli_option option,
                             struct error *error)
{
    struct invocation *invocation = launch->invocation;
    size_t position = 0;
    struct path_pair pair;
    int status = 0;

    for (const char *text; status == 0 && (text = option_next(invocation, option, &position));)
        if ((status = path_pair_parse(option, text, &pair, error)) == 0)
            status = transfer_in(pair.first, true,
                                 &(struct remote_path){invocation, json_text(launch->sandbox, "id"),
                                                       pair.second, NULL},
                                 error);
    return status;
}

static int track_workspace(struct pending_launch *launch, const json_t *policy_files,
                           struct error *error)
{
    const struct workspace_session *session = &launch->upload.session;
    uint64_t fingerprint;
    const int status = upload_save_baseline(&launch->upload, &fingerprint, error);

    if (status < 0)
        return status;
    map_put_text(launch->work.origin, "workspace", session->folder.path);
    work_set_fingerprint(&launch->work, session->remote.path, fingerprint);
    return policy_files_save(policy_files, &session->folder, error);
}

/* Tells the gateway which paths to watch, so that it keeps the sandbox while they have changes. */
static int track_work(struct pending_launch *launch, struct error *error)
{
    struct invocation *invocation = launch->invocation;
    CLEANUP(json_release)
    json_t *policy_files = policy_files_list(invocation, option_value(invocation, OPTION_POLICY),
                                             json_object_get(launch->request, "policy"));
    size_t position = 0;
    struct path_pair pair;

    launch->work = work_new(invocation, launch->sandbox);
    work_add_policy_files(&launch->work, policy_files);

    int status = option_value(invocation, OPTION_WORKSPACE)
                     ? track_workspace(launch, policy_files, error)
                     : 0;
    for (const char *text;
         status == 0 && (text = option_next(invocation, OPTION_COPY_OUT, &position));)
        if ((status = path_pair_parse(OPTION_COPY_OUT, text, &pair, error)) == 0)
            status = work_add_copy_out(&launch->work, pair.first, pair.second, error);
    return status < 0 || json_object_size(launch->work.origin) == 0
               ? status
               : work_store(&launch->work, true, error);
}

/*
 * Tracking starts last. Otherwise files copied into the workspace would count as the guest's work.
 */
static int send_files(struct pending_launch *launch, struct error *error)
{
    int status = upload_flag_paths(launch, OPTION_MOUNT, error);

    if (status == 0 && option_value(launch->invocation, OPTION_WORKSPACE))
        status = upload_send(&launch->upload, launch->sandbox, error);
    if (status == 0)
        status = upload_flag_paths(launch, OPTION_COPY_IN, error);
    return status < 0 ? status : track_work(launch, error);
}

/* A sandbox that already existed gets no files: it has them already, and may have changed them. */
int launch_start(struct pending_launch *launch, struct error *error)
{
    struct invocation *invocation = launch->invocation;
    bool is_new = false;
    int status = prepare_files(launch, error);

    if (status < 0)
        return status;
    interrupt_catch(false);
    status = create_sandbox(launch, &is_new, error);
    if (status == 0)
        status = secrets_supply(invocation, launch->secrets, launch->sandbox, error);
    print_warnings(json_object_get(launch->sandbox, "warnings"));
    if (status == 0 && is_new && !interrupt_received())
        status = send_files(launch, error);
    upload_release(&launch->upload);
    interrupt_stop_catching();
    if (interrupt_received() && !launch->sandbox && !option_value(invocation, OPTION_NAME))
        ignore_result(client_remove(invocation, json_text(launch->request, "name"), REMOVE_DEFAULT,
                                    &(struct error){0}));
    if ((status < 0 || interrupt_received()) && is_new)
        launch_remove_sandbox(launch);
    return interrupt_received() ? FAIL(error, -EINTR, "interrupted") : status;
}

void launch_remove_sandbox(struct pending_launch *launch)
{
    struct error error;

    if (launch->sandbox && client_remove(launch->invocation, json_text(launch->sandbox, "id"),
                                         REMOVE_FORCE, &error) < 0)
        log_line("cannot remove the sandbox: %s", error.text);
}

void launch_release(struct pending_launch *launch)
{
    json_release(&launch->request);
    json_release(&launch->secrets);
    json_release(&launch->sandbox);
    upload_release(&launch->upload);
    work_release(&launch->work);
}

int launch_attach(struct invocation *invocation, const json_t *request, const json_t *secrets,
                  json_t **sandbox, struct error *error)
{
    int status =
        client_call(invocation, &(struct api_request){"POST", "/v1/sandboxes", .body = request},
                    sandbox, error);

    if (status >= 0 && (status = secrets_supply(invocation, secrets, *sandbox, error)) < 0)
        return FAIL_CONTEXT(error, status, "%s is attached, but lacks a secret",
                            json_text(*sandbox, "name"));
    return status;
}
