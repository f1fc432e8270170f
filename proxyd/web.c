#include "proxyd/web.h"

#include "lib/http/server.h"
#include "proxyd/contact.h"
#include "proxyd/dial.h"
#include "proxyd/doorman.h"
#include "proxyd/forward.h"
#include "proxyd/greeting.h"
#include "proxyd/package.h"
#include "proxyd/page.h"
#include "proxyd/refusal.h"
#include "proxyd/route.h"
#include "proxyd/tunnel.h"

struct web {
    struct http_server server;
    bool connecting; /* the present request is a CONNECT */
};

static void deny(struct flow *flow, struct exchange *exchange, const struct authority *target,
                 struct decision decision)
{
    struct record record;

    contact_describe_request(flow, target, &decision, &exchange->request, &record);
    recorder_fold(flow_recorder(flow), &record);
    tally_note_denial(&flow->sandbox->member.tally, false, &decision, target);
    refusal_send_denial(exchange, &decision, target);
}

static void deny_unread(struct flow *flow, struct exchange *exchange, enum reason reason)
{
    const struct authority dialled = {.address = address_from_ipv4(flow->address),
                                      .port = flow->port};
    deny(flow, exchange, flow->pinned ? &flow->target : &dialled, decision_deny(reason));
}

static void on_connected(void *owner, enum reason failure)
{
    struct flow *flow = owner;
    struct exchange *exchange = &flow->web->server.exchange;

    if (failure != REASON_NONE) {
        refusal_send(exchange, failure, &flow->target, NULL);
        return;
    }
    exchange_respond(exchange,
                     &(struct http_head){.status = 200, .phrase = SLICE("Connection established")});
    exchange_take_over(exchange);
}

static void serve_connect(struct flow *flow, struct exchange *exchange,
                          const struct authority *asked)
{
    struct decision decision = flow->pinned ? decision_deny(REASON_NAME_MISMATCH)
                                            : decide_connection(flow_judge(flow), asked);

    flow->protocol = "connect";
    if (!decision_allows(&decision)) {
        contact_record_denial(flow, asked, &decision, NULL);
        refusal_send_denial(exchange, &decision, asked);
        return;
    }
    contact_close(flow, REASON_NONE);
    flow->target = *asked;
    flow->web->connecting = true;
    if (decision_is_local(&decision))
        on_connected(flow, REASON_NONE);
    else
        dial_start(flow, PATH_PROXY_TUNNEL, on_connected, flow);
}

static void serve_request(struct flow *flow, struct exchange *exchange,
                          const struct authority *shown)
{
    struct slice path = http_path(&exchange->request);
    char decoded[sizeof(((struct package_ask_message *)0)->path)];
    struct authority target;

    /* Only a registry's paths are read, and one that cannot be decoded is none of those. */
    bool readable = url_decode(path, decoded, sizeof(decoded)) == 0;
    struct decision decision =
        route_by_name(flow, shown, readable ? slice_of(decoded) : path, &target);
    bool reads =
        slice_is(exchange->request.method, "GET") || slice_is(exchange->request.method, "HEAD");

    if (!decision_allows(&decision))
        deny(flow, exchange, &target, decision);
    else if (decision.place == PLACE_GATEWAY)
        page_serve(flow, exchange);
    else if (!decision.registry)
        forward_request(flow, exchange, &target);
    else if (!readable || !reads)
        deny(flow, exchange, &target,
             decision_deny(reads ? REASON_BAD_REQUEST : REASON_REGISTRY_READ_ONLY));
    else
        package_serve(flow, exchange, &target, &decision, decoded);
}

static void on_request(void *owner, struct exchange *exchange)
{
    struct flow *flow = owner;
    const struct http_head *request = &exchange->request;
    bool is_connect = slice_is(request->method, "CONNECT");
    struct authority shown = {0};

    flow->protocol = "http";
    flow->web->connecting = false;
    if (flow->refusal != REASON_NONE) {
        exchange->request.keep_alive = false;
        refusal_send(exchange, flow->refusal, &flow->target, NULL);
    } else if (flow->from_door && !flow->pinned && request->proxy_credentials.data &&
               doorman_identify(flow_proxy(flow), request->proxy_credentials) != flow->sandbox) {
        exchange->request.keep_alive = false; /* a connection belongs to its first caller */
        deny_unread(flow, exchange, REASON_UNKNOWN_CLIENT);
    } else if ((request->authority.size > 0 && authority_parse(request->authority, &shown) < 0) ||
               (is_connect && shown.port == 0)) {
        exchange->request.keep_alive = false;
        deny_unread(flow, exchange, REASON_BAD_NAME);
    } else if (is_connect) {
        serve_connect(flow, exchange, &shown);
    } else {
        serve_request(flow, exchange, request->authority.size > 0 ? &shown : NULL);
    }
}

static void on_bad_request(void *flow, struct exchange *exchange, int cause)
{
    deny_unread(flow, exchange, cause == -EMSGSIZE ? REASON_HEAD_TOO_LARGE : REASON_BAD_REQUEST);
}

static void on_ended(void *owner, enum http_ending ending)
{
    struct flow *flow = owner;
    bool connecting = flow->web->connecting;

    if (ending == HTTP_ENDED_TAKEN_OVER)
        buffer_add(&flow->unsent, buffer_slice(&flow->web->server.input));
    if (ending != HTTP_ENDED_TAKEN_OVER || flow->unsent.failed ||
        (!connecting && !flow->in_contact)) {
        flow_end(flow, ending == HTTP_ENDED_CLOSE ? REASON_NONE : REASON_CONNECTION_RESET);
        return;
    }
    web_stop(flow, REASON_NONE);
    if (connecting)
        greeting_begin_pinned(flow);
    else
        tunnel_start(flow);
}

static const struct http_server_calls calls = {on_request, on_bad_request, on_ended};

void web_start(struct flow *flow)
{
    flow->web = malloc(sizeof(*flow->web));
    if (!flow->web) {
        flow_end(flow, REASON_BUSY);
        return;
    }
    flow->web->connecting = false;
    if (flow->in_contact)
        forward_keep_origin(flow);
    http_server_start(&flow->web->server, &flow->guest, buffer_slice(&flow->unsent), &calls, flow);
    buffer_free(&flow->unsent);
}

void web_stop(struct flow *flow, enum reason reason)
{
    if (!flow->web)
        return;
    if (reason != REASON_NONE)
        contact_close(flow, reason);
    http_server_stop(&flow->web->server);
    free(flow->web);
    flow->web = NULL;
}

void web_check_time(struct flow *flow, uint64_t now_ms)
{
    const struct http_server *server = &flow->web->server;
    const struct config *config = flow_config(flow);

    if (!flow->dial && http_server_is_overdue(server, now_ms, config->timeouts.greeting_ms,
                                              config->timeouts.idle_ms))
        flow_end(flow, server->phase == SERVER_EXCHANGING ? REASON_IDLE_TIMEOUT : REASON_NONE);
}

bool web_is_still_allowed(const struct flow *flow)
{
    return !flow->web || package_is_still_allowed(&flow->web->server.exchange);
}
