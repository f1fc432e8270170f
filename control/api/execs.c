#include "control/api/execs.h"

#include "control/keys.h"
#include "control/vm.h"
#include "lib/http/websocket.h"
#include "lib/ipc/exec.h"

static bool find_vm(struct call *call)
{
    if (!call_find_sandbox(call))
        return false;
    if (call->sandbox->link.kind != LINK_VM)
        call_fail(call, PROBLEM_WRONG_STATE,
                  "Postern runs commands only in its own sandboxes, and "
                  "this one is attached");
    else if (call->sandbox->state != SANDBOX_RUNNING)
        call_fail(call, PROBLEM_WRONG_STATE, "the sandbox is not running");
    else
        return true;
    return false;
}

void execs_create(struct call *call)
{
    CLEANUP(buffer_free) struct buffer encoded = BUFFER_UP_TO(EXEC_ENCODED_MAX);
    struct error error;

    if (spec_check_members(call->body, "command env user workdir terminal", &error) < 0 ||
        exec_encode(call->body, &encoded, &error) < 0) {
        call_fail(call, PROBLEM_BAD_REQUEST, "%s", error.text);
        return;
    }
    if (!find_vm(call))
        return;
    if (!json_is_object(json_object_get(call->body, "env")))
        json_object_set_new(call->body, "env", json_object());
    keys_add_environment(call->sandbox, json_object_get(call->body, "env"));

    int64_t number = vm_prepare_exec(call->sandbox, call->body, &error);
    if (number < 0)
        call_fail(call, number == -EBUSY ? PROBLEM_AT_CAPACITY : PROBLEM_UNAVAILABLE, "%s",
                  error.text);
    else
        call_reply(call, 201, json_pack("{sI}", "id", (json_int_t)number));
}

/* 0, which no command has, if it is not a number. */
static uint64_t exec_number(const struct call *call)
{
    uint64_t number;
    return slice_to_number(slice_of(call->parameters[1]), 10, UINT32_MAX, &number) < 0 ? 0 : number;
}

static void give_to_keeper(struct call *call, int client)
{
    bool ambiguous;
    struct sandbox *sandbox =
        sandbox_find(call->control, call->parameters[0], call->caller.tenant, &ambiguous);

    if (sandbox && !ambiguous)
        vm_start_exec(sandbox, exec_number(call), client);
}

void execs_stream(struct call *call)
{
    const struct http_head *request = &call->exchange->request;
    struct slice key = http_field_find(&request->fields, "Sec-WebSocket-Key");

    if (!find_vm(call))
        return;
    if (!vm_has_exec(call->sandbox, exec_number(call))) {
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
    call->hand_over = give_to_keeper;
    exchange_respond(call->exchange, &head);
    exchange_take_over(call->exchange);
}
