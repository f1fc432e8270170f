/*
 * On 80 and 443 nothing is dialled until the client has shown a name. On other ports the server may
 * speak first, so the remembered name is dialled at once, and the tunnel carries the server's bytes
 * while it holds the client's first ones here, to see whether they name another host.
 */
#include "proxyd/sniff/sniff.h"

#include "lib/base/clock.h"
#include "lib/tls/hello.h"
#include "proxyd/core/records.h"
#include "proxyd/upstream/dial.h"
#include "proxyd/tls/handshake.h"
#include "proxyd/core/refusal.h"
#include "proxyd/core/route.h"
#include "proxyd/tunnel/tunnel.h"
#include "proxyd/http/session.h"

enum {
    READ_SIZE = 8192,
    /* For bytes that may be the start of a request, or all that another protocol has to say. */
    UNDECIDED_MS = 1000,
    /* For a refused client to speak, so that it can be told why in its own protocol. */
    REFUSAL_WAIT_MS = 50,
};

void greeting_stop(struct flow *flow)
{
    flow->ungreeted = false;
    if (flow->patience)
        timer_stop(flow->patience);
    free(flow->patience);
    flow->patience = NULL;
}

static void set_patience(struct flow *flow, timer_handler *handler, uint64_t ms)
{
    if (flow->patience || !(flow->patience = malloc(sizeof(*flow->patience))))
        return;
    timer_init(flow->patience, flow_proxy(flow)->worker.loop, handler, flow);
    timer_start(flow->patience, ms);
}

static void refuse(struct flow *flow, enum reason reason)
{
    bool speaks_tls = strcmp(flow->protocol, "tls") == 0;

    contact_close(flow, reason);
    if (speaks_tls)
        ignore_result(stream_write(&flow->guest, refusal_alert(reason)));
    flow_end(flow, speaks_tls ? REASON_NONE : reason);
}

static void deny(struct flow *flow, const struct authority *target, struct decision decision)
{
    if (flow->refusal == REASON_NONE)
        contact_record_denial(flow, target, &decision, NULL);
    refuse(flow, flow->refusal == REASON_NONE ? decision.reason : flow->refusal);
}

static void on_refusal_timeout(void *flow)
{
    refuse(flow, ((struct flow *)flow)->refusal);
}

static void on_guest_ready(void *flow, unsigned ready)
{
    (void)ready;
    if (((struct flow *)flow)->ungreeted)
        greeting_read(flow);
    else /* it has more to say, which waits until the origin is dialled */
        stream_want(&((struct flow *)flow)->guest, 0);
}

static void await_greeting(struct flow *flow)
{
    flow->ungreeted = true;
    flow->deadline_ms = clock_now_ms() + flow_config(flow)->timeouts.greeting_ms;
    stream_want(&flow->guest, WATCH_READ);
}

/* The cause is already in the log. */
static void refuse_when_greeted(struct flow *flow, enum reason reason)
{
    flow->refusal = reason;
    set_patience(flow, on_refusal_timeout, REFUSAL_WAIT_MS);
    await_greeting(flow);
}

static void on_dialled(void *owner, enum reason failure)
{
    struct flow *flow = owner;

    if (failure != REASON_NONE && flow->pinned)
        refuse_when_greeted(flow, failure);
    else if (failure != REASON_NONE)
        refuse(flow, failure);
    else if (flow->pinned)
        greeting_begin_pinned(flow);
    else
        tunnel_start(flow);
}

static void dial(struct flow *flow)
{
    dial_start(flow, PATH_PROXY_TUNNEL, on_dialled, flow);
}

/* `shown` is NULL if the bytes name no host. */
static void pass_opaque(struct flow *flow, const struct authority *shown)
{
    struct authority target;
    struct decision decision = route_by_name(flow, shown, SLICE(""), &target);

    greeting_stop(flow);

    bool opens = decision.inspects && shown && target.name.length > 0;
    if (decision_allows(&decision) && decision_is_local(&decision) && !opens)
        decision = decision_deny(decision.registry ? REASON_REGISTRY_GOVERNED
                                                   : REASON_PROTOCOL_NOT_ALLOWED);
    if (decision_allows(&decision) && decision.by_request && !opens)
        decision = decision_deny(strcmp(flow->protocol, "tls") == 0 ? REASON_NAME_REQUIRED
                                                                    : REASON_PROTOCOL_NOT_ALLOWED);
    if (!decision_allows(&decision) || flow->refusal != REASON_NONE) {
        deny(flow, &target, decision);
    } else if (opens) {
        tunnel_stop(flow);
        contact_close(flow, REASON_NONE); /* which was dialled in case the server spoke first */
        flow->target = target;
        inspection_start(flow, &decision);
    } else if (flow->pinned && !flow->in_contact) {
        flow->pinned = false; /* it has been greeted */
        dial(flow);
    } else if (flow->pinned) {
        tunnel_start(flow);
    } else {
        flow->target = target;
        dial(flow);
    }
}

static void on_undecided(void *flow)
{
    pass_opaque(flow, NULL);
}

static void judge_hello(struct flow *flow, enum hello_result result, const struct authority *shown)
{
    const struct authority dialled = flow_dialled(flow);

    flow->protocol = "tls";
    if (result == HELLO_NAMED || result == HELLO_NO_NAME)
        pass_opaque(flow, result == HELLO_NAMED ? shown : NULL);
    else
        deny(flow, flow->pinned ? &flow->target : &dialled,
             decision_deny(result == HELLO_BAD_NAME ? REASON_BAD_NAME : REASON_BAD_HELLO));
}

static void judge_greeting(struct flow *flow, bool ended)
{
    struct slice bytes = buffer_slice(&flow->unsent);
    struct authority shown = {0};
    enum hello_result hello = tls_hello_parse(bytes, &shown.name);

    /* One byte is too little to tell TLS by. */
    if (hello != HELLO_NOT_TLS && bytes.size > 1) {
        if (hello != HELLO_INCOMPLETE || ended)
            judge_hello(flow, hello, &shown);
        else if (flow->patience && flow->refusal == REASON_NONE)
            timer_stop(flow->patience);
        return;
    }

    enum http_guess guess = hello == HELLO_NOT_TLS ? http_guess_request(bytes) : HTTP_GUESS_MAYBE;
    uint16_t port = flow->pinned ? flow->target.port : flow->port;
    if (guess == HTTP_GUESS_YES && flow->down.queued == 0) {
        greeting_stop(flow);
        web_start(flow);
    } else if (guess == HTTP_GUESS_YES) {
        deny(flow, &flow->target, decision_deny(REASON_BAD_REQUEST));
    } else if (guess == HTTP_GUESS_NO || ended) {
        pass_opaque(flow, NULL);
    } else if (!port_is_web(port)) {
        set_patience(flow, on_undecided, UNDECIDED_MS);
    }
}

void greeting_read(struct flow *flow)
{
    ssize_t got = stream_read(&flow->guest, &flow->unsent, READ_SIZE);

    if (got == -EAGAIN)
        return;
    if (got < 0 || (got == 0 && buffer_size(&flow->unsent) == 0 && !flow->in_contact))
        flow_end(flow, got < 0 ? REASON_CONNECTION_RESET : flow->refusal);
    else
        judge_greeting(flow, got == 0);
}

void greeting_begin_pinned(struct flow *flow)
{
    flow->pinned = true;
    if (!flow->in_contact) {
        stream_hand_over(&flow->guest, on_guest_ready, flow);
        await_greeting(flow);
        if (buffer_size(&flow->unsent) > 0)
            judge_greeting(flow, false);
        return;
    }
    flow->ungreeted = flow->target.name.length > 0;

    /* A tunnel sends nothing before it is greeted, so in this case it cannot end the flow. */
    bool has_spoken = flow->ungreeted && buffer_size(&flow->unsent) > 0;
    tunnel_start(flow);
    if (has_spoken)
        judge_greeting(flow, false);
}

void greeting_begin(struct flow *flow, int fd)
{
    stream_open(&flow->guest, flow_proxy(flow)->worker.loop, fd, on_guest_ready, flow);
    flow_charge(flow, &flow->guest.watch);
    socket_memory_join(&flow->guest.memory, &flow->sandbox->sockets, fd);
    if (route_is_explicit(flow)) {
        web_start(flow);
        return;
    }
    if (port_is_web(flow->port)) {
        await_greeting(flow);
        greeting_read(flow); /* it has often come already */
        return;
    }

    struct decision decision = route_by_address(flow, &flow->target);
    flow->pinned = true;
    if (!decision_allows(&decision)) {
        contact_record_denial(flow, &flow->target, &decision, NULL);
        refuse_when_greeted(flow, decision.reason);
    } else if (route_awaits_client(&decision, flow->port)) {
        greeting_begin_pinned(flow);
    } else {
        dial(flow);
    }
}
