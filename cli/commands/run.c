#include <signal.h>
#include <stdio.h>

#include "cli/commands/commands.h"
#include "cli/output.h"
#include "cli/relay.h"
#include "cli/secrets.h"
#include "cli/site.h"
#include "cli/wishes.h"
#include "lib/base/log.h"
#include "lib/ipc/exec.h"
#include "lib/ipc/keeper.h"

static volatile sig_atomic_t interruption;

static void note_interruption(int number)
{
    interruption = number;
}

/* While the VM boots, these break the wait, so that it can be removed. */
static void catch_interruptions(void (*handler)(int))
{
    static const int numbers[] = {SIGHUP, SIGINT, SIGTERM};

    for (size_t i = 0; i < ARRAY_SIZE(numbers); i++) {
        struct sigaction action = {.sa_handler = handler}, present;
        if (sigaction(numbers[i], NULL, &present) == 0 && present.sa_handler != SIG_IGN)
            sigaction(numbers[i], &action, NULL);
    }
}

/* A mistake should not cost the minutes of building an image. */
static int check_before_building(const struct invocation *invocation, const json_t *request,
                                 struct error *error)
{
    CLEANUP(free_pointer) struct policy *policy = NULL;
    return site_compile(invocation, json_object_get(request, "policy"), &policy, NULL, error);
}

static int create_sandbox(struct invocation *invocation, const json_t *request, json_t **sandbox,
                          struct error *error)
{
    const struct request create = {"POST", "/v1/sandboxes", .body = request};
    CLEANUP(response_release) struct response response = RESPONSE_NONE;
    int status = client_open(invocation, &create, &response, error);

    if (strcmp(response.code, "image_unknown") == 0 &&
        strcmp(json_text(request, "image"), IMAGE_DEFAULT) == 0 &&
        (status = check_before_building(invocation, request, error)) == 0) {
        log_line("building the guest image, which is done once and takes a minute or two");
        status = image_build(invocation, IMAGE_DEFAULT, NULL, error);
        if (status == 0)
            status = client_open(invocation, &create, &response, error);
    }
    return status < 0 ? status : response_read_json(&response, sandbox, error);
}

static void remove_sandbox(struct invocation *invocation, const char *name)
{
    struct error error;

    if (client_remove(invocation, name, false, &error) < 0)
        log_line("cannot remove the sandbox: %s", error.text);
}

static int run_in(struct invocation *invocation, json_t *sandbox, const json_t *secrets,
                  json_t *exec, struct error *error)
{
    CLEANUP(denials_release)
    struct denials denials = {invocation, sandbox, RESPONSE_NONE, .line_end = "\n"};
    bool strict = option_value(invocation, OPTION_FAIL_ON_DENY);
    struct error late;
    int status = secrets_supply(invocation, secrets, sandbox, error);

    print_warnings(json_object_get(sandbox, "warnings"));
    if (status == 0)
        status = interruption ? -EINTR : relay_run(&denials, exec, error);
    catch_interruptions(SIG_DFL);
    /* First, since only then is every record of the sandbox written. */
    remove_sandbox(invocation, json_text(sandbox, "id"));
    if (denials_finish(&denials, &late) < 0 && strict && status == 0)
        return FAIL(error, -EIO, "cannot tell whether anything was denied: %s", late.text);
    return strict && status == 0 && denials.count > 0 ? EXIT_DENIED : status;
}

int command_run(struct invocation *invocation, struct error *error)
{
    CLEANUP(json_release) json_t *request = NULL, *exec = NULL, *secrets = NULL, *sandbox = NULL;
    int status = wishes_read_sandbox(invocation, "run", &request, error);

    if (status == 0)
        status = wishes_read_exec(invocation, &exec, error);
    if (status == 0)
        status = secrets_gather(invocation, json_object_get(request, "policy"), &secrets, error);
    if (status == 0)
        status = secrets_check_exec(secrets, exec, error);
    if (status < 0)
        return status;
    if (!json_object_get(request, "image"))
        json_object_set_new(request, "image", json_string(IMAGE_DEFAULT));
    /* Its own value, so that two runs that ask for one name never share a VM. */
    json_object_set_new(request, "nonce", json_string(websocket_new_key().text));
    json_object_set_new(request, "ephemeral", json_true());

    catch_interruptions(note_interruption);
    status = create_sandbox(invocation, request, &sandbox, error);
    if (status == 0)
        status = run_in(invocation, sandbox, secrets, exec, error);
    else if (interruption && !option_value(invocation, OPTION_NAME))
        remove_sandbox(invocation, json_text(request, "name"));
    if (interruption) {
        catch_interruptions(SIG_DFL);
        raise(interruption);
    }
    return status;
}
