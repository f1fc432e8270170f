#include "control/api/handlers/execs.h"

#include <signal.h>

#include "control/api/handlers/status.h"
#include "control/api/handlers/vm.h"
#include "control/api/server/stream_proxy.h"
#include "control/peers/keyd_client.h"
#include "control/vm/execs.h"
#include "control/vm/launch_spec.h"
#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "lib/ipc/exec.h"

enum {
    WAIT_MAX_MS = 3600000
};

static bool is_attached(const json_t *request)
{
    return json_is_true(json_object_get(request, "attach")) || body_get(request, "terminal");
}

static int check(const json_t *request, struct error *error)
{
    CLEANUP(buffer_free) struct buffer encoded = BUFFER_UP_TO(EXEC_ENCODED_MAX);
    const json_t *input = body_get(request, "stdin");
    uint64_t timeout_ms;

    if (body_check_members(request,
                           "command env user workdir terminal stdin timeout attach keep_sandbox",
                           error) < 0 ||
        exec_encode(request, &encoded, error) < 0 ||
        body_read_duration(request, "timeout", &timeout_ms, error) < 0 ||
        body_check_boolean(request, "attach", error) < 0 ||
        body_check_boolean(request, "keep_sandbox", error) < 0)
        return -EINVAL;
    return input && (!json_is_string(input) || is_attached(request))
               ? FAIL(error, -EINVAL,
                      "stdin must be a string, and an attached command takes its input from its "
                      "stream")
               : 0;
}

static void add_defaults(const struct sandbox *sandbox, json_t *request)
{
    static const char *const keys[] = {"user", "workdir"};
    const json_t *defaults = vm_request(sandbox->vm);

    for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
        if (!body_get(request, keys[i]))
            json_object_set(request, keys[i], json_object_get(defaults, keys[i]));
    if (!body_get(request, "env"))
        json_object_set_new(request, "env", json_object());
    json_object_update_missing(json_object_get(request, "env"), json_object_get(defaults, "env"));
    sandbox_add_environment(sandbox, json_object_get(request, "env"));
}

void execs_create(struct api_call *call)
{
    struct error error;

    if (check(call->body, &error) < 0) {
        call_fail(call, PROBLEM_BAD_REQUEST, "%s", error.text);
        return;
    }
    if (!call_find_vm(call, NEEDS_RUNNING))
        return;
    if (!call_require_audit_log(call))
        return;
    add_defaults(call->sandbox, call->body);

    const int64_t number = execs_prepare(call->sandbox, call->body, &error);
    if (number < 0 ||
        (!is_attached(call->body) && execs_start(call->sandbox, (uint64_t)number, -1, &error) < 0))
        call_fail(call, number == -EBUSY ? PROBLEM_AT_CAPACITY : PROBLEM_UNAVAILABLE, "%s",
                  error.text);
    else
        call_reply(call, 201, execs_describe(call->sandbox, (uint64_t)number));
}

void execs_list(struct api_call *call)
{
    if (call_find_vm(call, NEEDS_KEEPER))
        call_reply(call, 200, json_pack("{so}", "execs", execs_describe_all(call->sandbox)));
}

/* 0, which no command has, if it is not a number. */
static uint64_t exec_number(const struct api_call *call)
{
    uint64_t number;
    return slice_to_number(slice_of(call->parameters[1]), 10, UINT32_MAX, &number) < 0 ? 0 : number;
}

/* NULL if the call has been failed. */
static json_t *find(struct api_call *call)
{
    json_t *facts = execs_describe(call->sandbox, exec_number(call));

    if (!facts)
        call_fail(call, PROBLEM_EXEC_UNKNOWN, "the sandbox has no command '%s'",
                  call->parameters[1]);
    return facts;
}

static void answer_now(struct api_call *call)
{
    json_t *facts = find(call);

    if (facts)
        call_reply(call, 200, facts);
}

/* The call's `serial` is when to stop waiting. */
static void answer_at_end(struct api_call *call)
{
    CLEANUP(json_release) json_t *facts = execs_describe(call->sandbox, exec_number(call));
    const uint64_t now_ms = clock_now_ms();

    if (facts && !json_object_get(facts, "ended") && now_ms < call->serial &&
        !call->sandbox->unlinked) {
        call_wait(call, &call->sandbox->vm->exec_waiters, answer_at_end, call->serial - now_ms);
        call->on_timeout = answer_now;
    } else {
        answer_now(call);
    }
}

void execs_get(struct api_call *call)
{
    CLEANUP(json_release) json_t *options = call_read_query(call, "wait");
    uint64_t wait_ms = 0;
    struct error error;

    if (options && body_read_duration(options, "wait", &wait_ms, &error) < 0) {
        call_fail(call, PROBLEM_BAD_REQUEST, "%s", error.text);
    } else if (options && call_find_vm(call, NEEDS_KEEPER)) {
        call->serial = clock_now_ms() + MIN(wait_ms, (uint64_t)WAIT_MAX_MS);
        answer_at_end(call);
    }
}

static void finish_killing(struct api_call *call)
{
    const bool waits =
        !body_get(call->body, "signal") && call->sandbox->vm->report.state == VM_READY;

    call->serial = waits ? clock_now_ms() + CALL_WAIT_MS : 0;
    if (lifecycle_check_answer(call, PROBLEM_EXEC_UNKNOWN))
        answer_at_end(call);
}

void execs_kill(struct api_call *call)
{
    const uint64_t signal = json_count(call->body, "signal");
    struct error error = {.text = "signal must be a number from 1 to 64"};

    if (call->body && (body_check_members(call->body, "signal", &error) < 0 ||
                       (body_get(call->body, "signal") && (signal == 0 || signal >= NSIG))))
        call_fail(call, PROBLEM_BAD_REQUEST, "%s", error.text);
    else if (call_find_vm(call, NEEDS_KEEPER))
        lifecycle_await(
            call,
            vm_order(call->sandbox,
                     json_pack("{ss sI sI}", "order", "signal", "exec",
                               (json_int_t)exec_number(call), "signal", (json_int_t)signal),
                     NULL, 0),
            finish_killing, CALL_WAIT_MS);
}

/* Nothing is passed on before the keeper has said that it has the command. */
static void pass_output(struct stream_proxy *proxy)
{
    if (!proxy->is_done)
        return;
    stream_proxy_send(proxy, buffer_slice(&proxy->download));
    buffer_clear(&proxy->download);
    if (proxy->has_ended)
        stream_proxy_finish(proxy);
}

static void begin_output(struct api_call *call)
{
    struct stream_proxy *proxy = call->state;

    if (!lifecycle_check_answer(call, PROBLEM_EXEC_UNKNOWN))
        return;
    call->sandbox = NULL;
    proxy->is_done = true;
    call_wait(call, &proxy->waiters, NULL, TIMEOUT_MAX_MS);
    pass_output(proxy);
}

static bool read_offset(struct slice text, json_t *order, const char *key)
{
    uint64_t offset = 0;

    return (!text.data || slice_to_number(text, 10, INT64_MAX, &offset) == 0) &&
           json_object_set_new(order, key, json_integer((json_int_t)offset)) == 0;
}

/* An event's id is how much of stdout and of stderr has been sent. */
static bool read_following(const struct api_call *call, const json_t *options, json_t *order)
{
    const char *stream = json_text(options, "stream"), *follow = json_text(options, "follow");
    struct slice last = http_field_find(&call->exchange->request.fields, "Last-Event-ID"),
                 second = last;

    slice_cut(last, '-', &last, &second);
    json_object_update_new(order, json_pack("{si sb}", "descriptor",
                                            !stream[0]                      ? 0
                                            : strcmp(stream, "stdout") == 0 ? 1
                                                                            : 2,
                                            "waits",
                                            follow[0] ? strcmp(follow, "true") == 0 : !stream[0]));
    if (follow[0] && !slice_is_among(slice_of(follow), "true false"))
        return false;
    return stream[0]
               ? slice_is_among(slice_of(stream), "stdout stderr") &&
                     read_offset(json_slice(json_object_get(options, "offset")), order, stream)
               : !json_object_get(options, "offset") && read_offset(last, order, "stdout") &&
                     read_offset(second, order, "stderr");
}

void execs_output(struct api_call *call)
{
    CLEANUP(json_release) json_t *options = call_read_query(call, "stream offset follow");
    CLEANUP(json_release)
    json_t *order = json_pack("{ss sI}", "order", "follow", "exec", (json_int_t)exec_number(call));

    if (options && !read_following(call, options, order)) {
        call_fail(call, PROBLEM_BAD_REQUEST,
                  "stream is stdout or stderr, offset is a number that goes with it, follow is "
                  "true or false, and Last-Event-ID is an event's id");
        return;
    }
    if (!options || !call_find_vm(call, NEEDS_KEEPER))
        return;

    /* Its side stays open, so that the keeper can tell when the client goes. */
    CLEANUP(fd_close)
    int socket = stream_proxy_open(
        call, json_object_get(options, "stream") ? "application/octet-stream" : "text/event-stream",
        true, pass_output);
    if (socket >= 0)
        lifecycle_await(call, vm_order(call->sandbox, json_incref(order), &socket, 1), begin_output,
                        CALL_WAIT_MS);
}

static void give_to_keeper(struct api_call *call, int client)
{
    bool ambiguous;
    struct sandbox *sandbox =
        sandbox_find(call->control, call->parameters[0], call->caller.tenant, &ambiguous);

    if (sandbox && !ambiguous && sandbox->vm)
        ignore_result(execs_start(sandbox, exec_number(call), client, &(struct error){0}));
}

void execs_stream(struct api_call *call)
{
    const struct http_head *request = &call->exchange->request;
    struct slice key = http_field_find(&request->fields, "Sec-WebSocket-Key");

    if (!call_find_vm(call, NEEDS_RUNNING))
        return;
    if (!execs_is_waiting(call->sandbox, exec_number(call))) {
        call_fail(call, PROBLEM_EXEC_UNKNOWN, "no command '%s' waits for its stream",
                  call->parameters[1]);
        return;
    }
    if (!slice_is_nocase(request->upgrade, "websocket") || key.size != WEBSOCKET_KEY_SIZE ||
        !slice_is(http_field_find(&request->fields, "Sec-WebSocket-Version"), "13")) {
        call_fail(call, PROBLEM_BAD_REQUEST, "this route takes a WebSocket handshake, version 13");
        return;
    }

    struct websocket_token accept = websocket_accept_for(key);
    struct http_head head = {
        .status = 101, .phrase = SLICE("Switching Protocols"), .upgrade = SLICE("websocket")};
    http_field_add(&head.fields, "Sec-WebSocket-Accept", slice_of(accept.text));
    call->sandbox = NULL;
    call->on_takeover = give_to_keeper;
    exchange_respond(call->exchange, &head);
    exchange_take_over(call->exchange);
}
