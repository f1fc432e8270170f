#include "cli/launch.h"

#include <signal.h>
#include <sys/stat.h>

#include "cli/client.h"
#include "cli/output.h"
#include "cli/secrets.h"
#include "cli/site.h"
#include "cli/transfer.h"
#include "cli/wishes.h"
#include "lib/base/file.h"
#include "lib/base/log.h"
#include "lib/http/websocket.h"
#include "lib/ipc/keeper.h"

static volatile sig_atomic_t interruption;

static void note_interruption(int number)
{
    interruption = number;
}

/* While the sandbox starts, these break the wait, so that it can be removed. */
static void catch_interruptions(void (*handler)(int))
{
    static const int numbers[] = {SIGHUP, SIGINT, SIGTERM};

    for (size_t i = 0; i < ARRAY_SIZE(numbers); i++) {
        struct sigaction action = {.sa_handler = handler}, present;
        if (sigaction(numbers[i], NULL, &present) == 0 && present.sa_handler != SIG_IGN)
            sigaction(numbers[i], &action, NULL);
    }
}

int launch_build_image(struct invocation *invocation, const char *name, json_t **manifest,
                       struct error *error)
{
    CLEANUP(response_release) struct response response = RESPONSE_NONE;
    CLEANUP(json_release) json_t *request = json_object(), *event = NULL;
    int status = wishes_set(request, "name", slice_of(name), error);

    if (status == 0)
        status = client_open(invocation, &(struct request){"POST", "/v1/images", .body = request},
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
    CLEANUP(response_release) struct response response = RESPONSE_NONE;
    const int status =
        client_open(invocation, &(struct request){"GET", .target = "/v1/images/" IMAGE_DEFAULT},
                    &response, error);

    if (strcmp(response.code, "image_unknown") != 0)
        return status;
    log_line("building the guest image, which is done once and takes a minute or two");
    return launch_build_image(invocation, IMAGE_DEFAULT, NULL, error);
}

static int check_source(const struct given *given, struct error *error)
{
    struct pair pair;
    struct stat facts;

    if (wishes_split_pair(given->option, given->value, &pair, error) < 0)
        return -EINVAL;
    if (given->option != OPTION_COPY_OUT && stat(pair.first, &facts) < 0)
        return FAIL(error, -EINVAL, "--%s: cannot read %s: %s", option_name(given->option),
                    pair.first, strerror(errno));
    return given->option != OPTION_MOUNT || S_ISDIR(facts.st_mode)
               ? 0
               : FAIL(error, -EINVAL, "--mount takes a directory; for a file, use --copy-in");
}

int launch_prepare(struct launching *launching, const char *name_prefix, bool is_ephemeral,
                   struct error *error)
{
    struct invocation *invocation = launching->invocation;
    const char *workspace = option_value(invocation, OPTION_WORKSPACE),
               *workdir = option_value(invocation, OPTION_WORKDIR);
    int status = wishes_read_sandbox(invocation, name_prefix, &launching->request, error);

    if (status == 0)
        status = wishes_read_launch(invocation, launching->request, error);
    for (size_t i = 0; status == 0 && i < invocation->given_count; i++)
        if ((TAKES(MOUNT) | TAKES(COPY_IN) | TAKES(COPY_OUT)) >> invocation->given[i].option & 1)
            status = check_source(&invocation->given[i], error);
    if (status == 0 && (workspace || workdir))
        status = wishes_set(launching->request, "workdir",
                            slice_of(workdir ? workdir : WORKSPACE_PLACE), error);
    if (status == 0)
        status = secrets_gather(invocation, json_object_get(launching->request, "policy"),
                                &launching->secrets, error);
    if (status == 0 && workspace)
        status = workspace_open(&launching->workspace, workspace, error);
    /* Its own value, so that two runs that ask for one name never share a sandbox. */
    if (status == 0 && is_ephemeral)
        json_object_update_new(
            launching->request,
            json_pack("{ss sb}", "nonce", websocket_new_key().text, "ephemeral", true));
    return status;
}

/* A mistake in the policy should not cost the minutes of building an image. */
static int create(struct launching *launching, bool *is_new, struct error *error)
{
    struct invocation *invocation = launching->invocation;
    const struct request request = {"POST", "/v1/sandboxes", .body = launching->request};
    const char *image = json_text(launching->request, "image");
    CLEANUP(response_release) struct response response = RESPONSE_NONE;
    CLEANUP(free_pointer) struct policy *policy = NULL;
    int status = client_open(invocation, &request, &response, error);

    if (strcmp(response.code, "image_unknown") == 0 &&
        (!image[0] || strcmp(image, IMAGE_DEFAULT) == 0) &&
        (status = site_compile(invocation, json_object_get(launching->request, "policy"), &policy,
                               NULL, error)) == 0 &&
        (status = launch_ensure_image(invocation, error)) == 0)
        status = client_open(invocation, &request, &response, error);
    *is_new = response.status == 201 || json_object_get(launching->request, "nonce") ||
              !option_value(invocation, OPTION_NAME);
    return status < 0 ? status : response_read_json(&response, &launching->sandbox, error);
}

/* Before the sandbox is made, since one that is ephemeral waits only so long for its first use. */
static int pack(struct launching *launching, struct error *error)
{
    const struct invocation *invocation = launching->invocation;
    struct pair pair;
    int status = 0;

    if (!(launching->shipments = calloc(invocation->given_count + 1, sizeof(struct shipment))))
        return FAIL_MEMORY(error);
    for (size_t i = 0; i < invocation->given_count; i++) {
        const struct given *given = &invocation->given[i];
        launching->shipments[i].archive = -1;
        if (status == 0 && (given->option == OPTION_MOUNT || given->option == OPTION_COPY_IN) &&
            (status = wishes_split_pair(given->option, given->value, &pair, error)) == 0)
            status = transfer_pack(pair.first, true, &launching->shipments[i], error);
    }
    return status == 0 && launching->workspace.directory >= 0
               ? workspace_pack(&launching->workspace, error)
               : status;
}

/* The workspace is listed last, or what is copied into it would pass for the guest's work. */
static int furnish(struct launching *launching, struct error *error)
{
    struct invocation *invocation = launching->invocation;
    struct workspace *workspace = &launching->workspace;
    const char *id = json_text(launching->sandbox, "id");
    const struct remote workdir = {invocation, id, json_text(launching->request, "workdir"), NULL};
    struct pair pair;
    int status =
        workspace->directory < 0 ? 0 : transfer_send(&workspace->shipment, &workdir, error);

    for (size_t i = 0; status == 0 && i < invocation->given_count; i++) {
        const struct given *given = &invocation->given[i];
        if (launching->shipments[i].archive >= 0 &&
            (status = wishes_split_pair(given->option, given->value, &pair, error)) == 0)
            status = transfer_send(&launching->shipments[i],
                                   &(struct remote){invocation, id, pair.second, NULL}, error);
    }
    return status == 0 && workspace->directory >= 0
               ? workspace_list_guest(&workdir, &workspace->delivered, error)
               : status;
}

/* One that was there already has had its files, and has perhaps changed them. */
int launch_start(struct launching *launching, struct error *error)
{
    struct invocation *invocation = launching->invocation;
    bool is_new = false;
    int status = pack(launching, error);

    if (status < 0)
        return status;
    catch_interruptions(note_interruption);
    status = create(launching, &is_new, error);
    if (status == 0)
        status = secrets_supply(invocation, launching->secrets, launching->sandbox, error);
    print_warnings(json_object_get(launching->sandbox, "warnings"));
    if (status == 0 && is_new && !interruption)
        status = furnish(launching, error);
    catch_interruptions(SIG_DFL);
    if (interruption && !launching->sandbox && !option_value(invocation, OPTION_NAME))
        ignore_result(client_remove(invocation, json_text(launching->request, "name"), false,
                                    &(struct error){""}));
    if ((status < 0 || interruption) && is_new)
        launch_undo(launching);
    return interruption ? FAIL(error, -EINTR, "interrupted") : status;
}

void launch_undo(struct launching *launching)
{
    struct error error;

    if (launching->sandbox && client_remove(launching->invocation,
                                            json_text(launching->sandbox, "id"), false, &error) < 0)
        log_line("cannot remove the sandbox: %s", error.text);
}

void launch_release(struct launching *launching)
{
    json_release(&launching->request);
    json_release(&launching->secrets);
    json_release(&launching->sandbox);
    workspace_release(&launching->workspace);
    for (size_t i = 0; launching->shipments && i < launching->invocation->given_count; i++)
        fd_close(&launching->shipments[i].archive);
    free(launching->shipments);
    if (interruption)
        raise(interruption);
}

int launch_attach(struct invocation *invocation, const json_t *request, const json_t *secrets,
                  json_t **sandbox, struct error *error)
{
    int status = client_call(
        invocation, &(struct request){"POST", "/v1/sandboxes", .body = request}, sandbox, error);

    if (status >= 0 && (status = secrets_supply(invocation, secrets, *sandbox, error)) < 0)
        return FAIL_CONTEXT(error, status, "%s is attached, but lacks a secret",
                            json_text(*sandbox, "name"));
    return status;
}
