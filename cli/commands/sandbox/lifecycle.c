/* The commands that inspect a launched sandbox, change its state, or replay a command's output. */
#include <inttypes.h>
#include <signal.h>
#include <unistd.h>

#include "cli/commands/commands.h"
#include "cli/exec/exec_client.h"
#include "cli/render/output.h"
#include "lib/base/file.h"
#include "lib/base/log.h"
#include "lib/base/text.h"
#include "lib/formats/base64.h"
#include "lib/formats/units.h"
#include "lib/ipc/exec.h"

static int get_resource(struct invocation *invocation, const char *rest, json_t **reply,
                        struct error *error)
{
    const struct api_target target = client_sandbox_target(invocation->operands[0], rest);
    return client_get(invocation, target.text, reply, error);
}

/* Posts `body`, which it takes ownership of. Prints the response's members listed in `shown`. */
static int post_action(struct invocation *invocation, const char *rest, json_t *body,
                       const char *shown, struct error *error)
{
    const struct api_target target = client_sandbox_target(invocation->operands[0], rest);
    CLEANUP(json_release) json_t *owned_body = body, *reply = NULL;
    const int status = client_call(
        invocation, &(struct api_request){"POST", target.text, .body = owned_body}, &reply, error);

    if (status == 0 && option_value(invocation, OPTION_JSON))
        print_json(reply);
    else if (status == 0)
        print_members(reply, shown);
    return status;
}

int command_pause(struct invocation *invocation, struct error *error)
{
    return post_action(invocation, "/pause", NULL, "state", error);
}

int command_resume(struct invocation *invocation, struct error *error)
{
    return post_action(invocation, "/resume", NULL, "state", error);
}

int command_extend(struct invocation *invocation, struct error *error)
{
    return post_action(invocation, "/extend", json_pack("{ss}", "timeout", invocation->operands[1]),
                       "expires", error);
}

static int read_exec_number(const struct invocation *invocation, uint64_t *number,
                            struct error *error)
{
    if (slice_to_number(slice_of(invocation->operands[1]), 10, UINT32_MAX, number) < 0)
        return FAIL(error, -EINVAL,
                    "'%s' is not a command's number; 'postern inspect %s' lists them",
                    invocation->operands[1], invocation->operands[0]);
    return 0;
}

/* Returns the number of a signal given by name or number, or 0 if there is no such signal. */
static int find_signal(struct slice name)
{
    uint64_t number = 0;

    slice_strip_prefix_nocase(&name, "SIG");
    for (int each = 1; each < SIGRTMIN; each++)
        if (sigabbrev_np(each) && slice_is_nocase(name, sigabbrev_np(each)))
            return each;
    return slice_to_number(name, 10, NSIG - 1, &number) < 0 ? 0 : (int)number;
}

int command_kill(struct invocation *invocation, struct error *error)
{
    const char *name = option_value(invocation, OPTION_SIGNAL);
    const int signal = find_signal(slice_of(name));
    uint64_t number;
    char rest[48];

    if (name && (signal == 0 || invocation->operand_count == 1))
        return FAIL(error, -EINVAL,
                    "--signal takes a signal such as TERM, and goes with a command's number");
    if (invocation->operand_count == 1)
        return post_action(invocation, "/kill", NULL, "state", error);
    if (read_exec_number(invocation, &number, error) < 0)
        return -EINVAL;
    TEXT_FORMAT(rest, "/execs/%" PRIu64 "/kill", number);
    return post_action(invocation, rest, name ? json_pack("{si}", "signal", signal) : NULL,
                       "state outcome", error);
}

/* Carries on after a failure. Earlier errors are logged, and the last one is returned. */
int command_rm(struct invocation *invocation, struct error *error)
{
    const enum sandbox_removal how =
        option_value(invocation, OPTION_FORCE) ? REMOVE_FORCE : REMOVE_DEFAULT;
    struct error owned_body;
    int result = 0;

    for (size_t i = 0; i < invocation->operand_count; i++) {
        const int status = client_remove(invocation, invocation->operands[i], how, &owned_body);
        if (status < 0 && result < 0)
            log_line("%s", error->text);
        if (status < 0)
            result = FAIL(error, status, "%s", owned_body.text);
    }
    return result;
}

static void format_duration(json_t *object, const char *from, const char *to)
{
    if (json_is_integer(json_object_get(object, from)))
        json_object_set_new(object, to,
                            json_string(units_format_duration(json_count(object, from)).text));
}

static void print_inspection(json_t *sandbox, json_t *execs)
{
    json_t *exec;
    size_t i;

    json_object_update(sandbox, json_object_get(sandbox, "usage"));
    format_duration(sandbox, "cpu_ms", "cpu_time");
    format_sizes(sandbox, "memory disk memory_peak disk_written bytes_up bytes_down");
    format_numbers(sandbox);
    print_members(sandbox, "name id tenant state work outcome detail created expires enforcement "
                           "address policy isolation image "
                           "snapshot accel start cpus memory disk pids cpu_time memory_peak "
                           "disk_written bytes_up bytes_down");
    json_array_foreach(execs, i, exec) {
        format_duration(exec, "duration_ms", "time");
        json_object_set(exec, "state", json_object_get(exec, "outcome"));
        json_object_set(exec, "exec", json_object_get(exec, "id"));
        json_object_set_new(exec, "command", json_sprintf("%.60s", json_text(exec, "command")));
        format_numbers(exec);
    }
    if (json_array_size(execs) == 0)
        return;
    putchar('\n');
    print_columns(execs, "exec state status time command");
}

int command_inspect(struct invocation *invocation, struct error *error)
{
    CLEANUP(json_release) json_t *sandbox = NULL, *list = NULL;
    const int status = get_resource(invocation, "", &sandbox, error);

    /* Ignore a failure: a sandbox that is attached, or still starting, has no list of commands. */
    if (status == 0 && get_resource(invocation, "/execs", &list, &(struct error){0}) == 0)
        json_object_update(sandbox, list);
    if (status == 0 && option_value(invocation, OPTION_JSON))
        print_json(sandbox);
    else if (status == 0)
        print_inspection(sandbox, json_object_get(list, "execs"));
    return status;
}

/* Returns the descriptor for an output event's name, or 0 for the exit event. */
static int event_descriptor(struct slice name)
{
    if (slice_is(name, "stdout"))
        return STDOUT_FILENO;
    return slice_is(name, "stderr") ? STDERR_FILENO : 0;
}

static int write_output_event(const json_t *event, int fd, uint64_t *offset, struct error *error)
{
    char data[EXEC_DATA_MAX];
    const int size = base64_decode(slice_of(json_text(event, "base64")), data, sizeof(data));

    if (json_count(event, "offset") > *offset)
        log_line("%s of its %s is no longer kept",
                 units_format_size(json_count(event, "offset") - *offset).text,
                 fd == STDOUT_FILENO ? "stdout" : "stderr");
    *offset = json_count(event, "offset") + (size_t)MAX(size, 0);

    const int status = size < 0 ? size : fd_write_all(fd, (struct slice){data, (size_t)size});
    return status < 0 ? FAIL_CAUSE(error, status, "cannot write the output") : 0;
}

/* Copies server-sent events to stdout and stderr. Returns the command's status if it has ended. */
static int print_output_events(struct api_response *events, bool follows, struct error *error)
{
    uint64_t offsets[STDERR_FILENO + 1] = {0};
    struct slice line;
    int status, fd = 0;

    while ((status = response_next_line(events, &line, error)) > 0) {
        if (slice_strip_prefix(&line, "event: "))
            fd = event_descriptor(line);
        if (!slice_strip_prefix(&line, "data: "))
            continue;

        CLEANUP(json_release) json_t *event = json_parse(line, NULL);
        if (fd == 0)
            return exec_exit_status(event, true, error);
        if (write_output_event(event, fd, &offsets[fd], error) < 0)
            return -EIO;
    }
    if (status == 0 && follows)
        return FAIL(error, -EIO, "the sandbox was removed before the command ended");
    return status;
}

int command_output(struct invocation *invocation, struct error *error)
{
    CLEANUP(response_release) struct api_response events = RESPONSE_NONE;
    CLEANUP(json_release) json_t *list = NULL;
    const bool follows = option_value(invocation, OPTION_FOLLOW);
    uint64_t number = 0;
    char rest[64];
    int status = invocation->operand_count > 1 ? read_exec_number(invocation, &number, error)
                                               : get_resource(invocation, "/execs", &list, error);
    const json_t *execs = json_object_get(list, "execs");

    if (status == 0 && list && json_array_size(execs) == 0)
        return FAIL(error, -EINVAL, "no command has run in %s", invocation->operands[0]);
    TEXT_FORMAT(rest, "/execs/%" PRIu64 "/output?follow=%s",
                list ? json_count(json_array_get(execs, json_array_size(execs) - 1), "id") : number,
                follows ? "true" : "false");

    const struct api_target target = client_sandbox_target(invocation->operands[0], rest);
    if (status == 0)
        status = client_open(invocation, &(struct api_request){"GET", .target = target.text},
                             &events, error);
    return status < 0 ? status : print_output_events(&events, follows, error);
}
