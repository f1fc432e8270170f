/* The commands that start a sandbox, or a command in one. */
#include <inttypes.h>

#include "cli/commands/commands.h"
#include "cli/launch.h"
#include "cli/output.h"
#include "cli/relay.h"
#include "cli/secrets.h"
#include "cli/wishes.h"
#include "lib/base/clock.h"
#include "lib/base/log.h"

#define RESCUE_TIME "1h"

/* A copy that fails does not stop the others. The error is the last one's. */
static int bring_back(struct launching *launching, struct error *error)
{
    struct invocation *invocation = launching->invocation;
    struct remote remote = {invocation, json_text(launching->sandbox, "id"),
                            json_text(launching->request, "workdir"), NULL};
    int worst = launching->workspace.directory < 0
                    ? 0
                    : workspace_bring_back(&launching->workspace, &remote, error);
    size_t position = 0;
    struct error own;
    struct pair pair;

    remote.path = pair.first;
    for (const char *text; (text = option_next(invocation, OPTION_COPY_OUT, &position));) {
        if (wishes_split_pair(OPTION_COPY_OUT, text, &pair, &own) == 0 &&
            transfer_out(&remote, pair.second, &own) == 0)
            continue;
        if (worst < 0)
            log_line("%s", error->text);
        worst = FAIL(error, -EIO, "--copy-out: %s", own.text);
    }
    return worst;
}

/* What could not be brought back is not thrown away. */
static bool rescue(const struct launching *launching)
{
    const char *name = json_text(launching->sandbox, "name");
    const struct target target =
        client_sandbox_target(json_text(launching->sandbox, "id"), "/extend");
    CLEANUP(json_release) json_t *body = json_pack("{ss}", "timeout", RESCUE_TIME);

    if (client_call(launching->invocation, &(struct request){"POST", target.text, .body = body},
                    NULL, &(struct error){""}) < 0)
        return false;
    log_line("the sandbox is kept for " RESCUE_TIME
             "; see: postern cp %s:PATH PATH, and then: postern rm %s",
             name, name);
    return true;
}

static int apply_strictness(struct denials *denials, int status, struct error *error)
{
    const bool strict = option_value(denials->invocation, OPTION_FAIL_ON_DENY);
    struct error late;

    if (denials_finish(denials, &late) < 0 && strict && status == 0)
        return FAIL(error, -EIO, "cannot tell whether anything was denied: %s", late.text);
    return strict && status == 0 && denials->count > 0 ? EXIT_DENIED : status;
}

static int run_in(struct launching *launching, json_t *exec, struct error *error)
{
    struct invocation *invocation = launching->invocation;
    CLEANUP(denials_release)
    struct denials denials = {invocation, launching->sandbox, RESPONSE_NONE, .line_end = "\n"};
    const bool returns_files =
        option_value(invocation, OPTION_WORKSPACE) || option_value(invocation, OPTION_COPY_OUT);

    json_object_set_new(exec, "keep_sandbox", json_boolean(returns_files));

    int status = relay_run(&denials, exec, error);
    const bool is_stranded = status >= 0 && returns_files && bring_back(launching, error) < 0;
    /* A file that a failed command did not make is no news, and its status says more. */
    if (is_stranded && status > 0)
        log_line("%s", error->text);
    /* First, since only then is every record of the sandbox written. */
    if (!is_stranded || (status > 0 && !option_value(invocation, OPTION_WORKSPACE)) ||
        !rescue(launching))
        launch_undo(launching);
    return apply_strictness(&denials, is_stranded && status == 0 ? -EIO : status, error);
}

int command_run(struct invocation *invocation, struct error *error)
{
    CLEANUP(launch_release) struct launching launching = LAUNCHING_FOR(invocation);
    CLEANUP(json_release) json_t *exec = NULL;
    int status = launch_prepare(&launching, "run", true, error);

    if (status == 0)
        status = wishes_read_exec(invocation, 0, &exec, error);
    if (status == 0)
        status = secrets_check_exec(launching.secrets, exec, error);
    if (status == 0)
        status = launch_start(&launching, error);
    return status < 0 ? status : run_in(&launching, exec, error);
}

int command_create(struct invocation *invocation, struct error *error)
{
    CLEANUP(launch_release) struct launching launching = LAUNCHING_FOR(invocation);
    int status = launch_prepare(&launching, "box", false, error);

    if (status == 0)
        status = wishes_read_surroundings(invocation, launching.request, error);
    if (status == 0)
        status = secrets_check_exec(launching.secrets, launching.request, error);
    if (status == 0)
        status = launch_start(&launching, error);
    if (status == 0 && option_value(invocation, OPTION_JSON))
        print_json(launching.sandbox);
    else if (status == 0)
        puts(json_text(launching.sandbox, "name"));
    return status;
}

/* The gateway tells nobody a secret's value, but the caller's shell may have it under that name. */
static int check_for_secrets(const json_t *sandbox, const json_t *exec, struct error *error)
{
    CLEANUP(json_release) json_t *known = json_array();
    const json_t *secret;
    size_t i;

    json_array_foreach(json_object_get(sandbox, "secrets"), i, secret)
        if (slice_of(getenv(json_text(secret, "env"))).size > 0)
            json_array_append_new(known, json_pack("{ss ss}", "env", json_text(secret, "env"),
                                                   "value", getenv(json_text(secret, "env"))));
    return secrets_check_exec(known, exec, error);
}

static int start_detached(struct invocation *invocation, const json_t *sandbox, const json_t *exec,
                          struct error *error)
{
    const struct target target = client_sandbox_target(json_text(sandbox, "id"), "/execs");
    CLEANUP(json_release) json_t *started = NULL;
    const int status =
        client_call(invocation, &(struct request){"POST", target.text, .body = exec, .once = true},
                    &started, error);

    if (status == 0 && option_value(invocation, OPTION_JSON))
        print_json(started);
    else if (status == 0)
        printf("%" PRIu64 "\n", json_count(started, "id"));
    return status;
}

int command_exec(struct invocation *invocation, struct error *error)
{
    const struct target target = client_sandbox_target(invocation->operands[0], "");
    CLEANUP(json_release) json_t *exec = NULL, *sandbox = NULL;
    int status = wishes_read_exec(invocation, 1, &exec, error);

    if (status == 0)
        status = client_get(invocation, target.text, &sandbox, error);
    if (status == 0)
        status = check_for_secrets(sandbox, exec, error);
    if (status < 0 || option_value(invocation, OPTION_DETACH))
        return status < 0 ? status : start_detached(invocation, sandbox, exec, error);

    CLEANUP(denials_release)
    struct denials denials = {invocation, sandbox, RESPONSE_NONE, .line_end = "\n"};
    /* Earlier denials are not this command's. */
    json_object_set_new(sandbox, "created", json_string(timestamp_format(clock_wall_us()).text));
    return apply_strictness(&denials, relay_run(&denials, exec, error), error);
}
