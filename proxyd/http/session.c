#include "proxyd/http/session.h"

#include "lib/http2/server.h"
#include "lib/tls/stream.h"
#include "proxyd/core/records.h"
#include "proxyd/upstream/dial.h"
#include "proxyd/listen/proxy_listener.h"
#include "proxyd/http/forward.h"
#include "proxyd/sniff/sniff.h"
#include "proxyd/packages/download.h"
#include "proxyd/http/info_endpoint.h"
#include "proxyd/core/refusal.h"
#include "proxyd/core/route.h"

struct web {
    bool is_http2;
    struct origins origins;
    union {
        struct http_server server;
        struct http2_server server2;
    };
};

static void deny(struct flow *flow, struct exchange *exchange, const struct authority *target,
                 struct decision decision)
{
    contact_record_refused_request(flow, target, &decision, &exchange->request);
    refusal_send_denial(exchange, &decision, target);
}

static void deny_unread(struct flow *flow, struct exchange *exchange, enum reason reason)
{
    const struct authority dialled = flow_dialled(flow);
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
    origins_stop(&flow->web->origins, REASON_NONE);
    flow->target = *asked;
    flow->speaks_http = false;
    if (route_awaits_client(&decision, asked->port))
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

    if (decision_allows(&decision) && !decision_is_local(&decision) && decision.by_request)
        decision = route_request(flow, &target, &exchange->request);
    if (flow->sandbox->request_count >=
        judge_limit(flow_judge(flow), LIMIT_CONNECTIONS, POLICY_DEFAULT_CONNECTIONS))
        decision = decision_deny(REASON_CONNECTION_LIMIT);
    if (!decision_allows(&decision))
        deny(flow, exchange, &target, decision);
    else if (decision.place == PLACE_GATEWAY)
        page_serve(flow, exchange);
    else if (!decision.registry)
        forward_request(&flow->web->origins, exchange, &target, &decision);
    else if (!readable || !reads)
        deny(flow, exchange, &target,
             (struct decision){.reason = reads ? REASON_BAD_REQUEST : REASON_REGISTRY_READ_ONLY,
                               .registry = decision.registry});
    else
        package_serve(flow, exchange, &target, &decision, decoded);
}

static void on_request(void *owner, struct exchange *exchange)
{
    struct flow *flow = owner;
    const struct http_head *request = &exchange->request;
    bool is_connect = slice_is(request->method, "CONNECT");
    struct authority shown = {0};

    flow->protocol = flow->inspected ? "https" : "http";
    flow->speaks_http = true;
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

/* What the guest did wrong, if that is why its connection has ended. */
static enum reason find_http2_fault(const struct web *web)
{
    switch (web->is_http2 ? web->server2.failure : 0) {
    case -ELOOP:
        return REASON_HTTP2_FLOOD;
    case -EBADMSG:
        return REASON_BAD_REQUEST;
    case -EMSGSIZE:
        return REASON_HEAD_TOO_LARGE;
    default:
        return REASON_NONE;
    }
}

static void on_ended(void *owner, enum http_ending ending)
{
    struct flow *flow = owner;
    const enum reason fault =
        flow->guest.metering.spent ? REASON_DOWNLOAD_LIMIT : find_http2_fault(flow->web);

    if (fault != REASON_NONE)
        contact_record_denial(flow, &flow->target, &(struct decision){.reason = fault}, NULL);
    if (ending == HTTP_ENDED_TAKEN_OVER)
        buffer_add(&flow->unsent, buffer_slice(&flow->web->server.input));
    if (ending != HTTP_ENDED_TAKEN_OVER || flow->unsent.failed) {
        flow_end(flow, ending == HTTP_ENDED_CLOSE ? REASON_NONE : REASON_CONNECTION_RESET);
        return;
    }
    web_stop(flow, REASON_NONE);
    greeting_begin_pinned(flow);
}

static const struct http_server_calls calls = {on_request, on_bad_request, on_ended};

void web_start(struct flow *flow)
{
    struct web *web = flow->web = malloc(sizeof(*web));

    if (!web) {
        flow_end(flow, REASON_BUSY);
        return;
    }
    flow->speaks_http = true;
    web->is_http2 = tls_stream_speaks_http2(&flow->guest);
    origins_init(&web->origins, flow);
    if (!web->is_http2)
        http_server_start(&web->server, &flow->guest, buffer_slice(&flow->unsent), &calls, flow);
    buffer_free(&flow->unsent);
    if (web->is_http2 && http2_server_start(&web->server2, &flow->guest, &calls, flow) < 0)
        flow_end(flow, REASON_BUSY);
}

void web_stop(struct flow *flow, enum reason reason)
{
    struct web *web = flow->web;

    if (!web)
        return;
    if (web->is_http2)
        http2_server_stop(&web->server2);
    else
        http_server_stop(&web->server);
    origins_stop(&web->origins, reason);
    free(web);
    flow->web = NULL;
}

void web_check_time(struct flow *flow, uint64_t now_ms)
{
    const struct web *web = flow->web;
    const struct config *config = flow_config(flow);
    bool is_busy = web->is_http2 ? web->server2.session.stream_count > 0
                                 : web->server.phase == SERVER_EXCHANGING;
    bool is_overdue =
        web->is_http2 ? now_ms > web->server2.session.progressed_ms + config->timeouts.idle_ms
                      : http_server_is_overdue(&web->server, now_ms, config->timeouts.greeting_ms,
                                               config->timeouts.idle_ms);

    origins_sweep_branches(&web->origins);
    if (is_overdue && !flow->dial && !origins_are_connecting(&web->origins))
        flow_end(flow, is_busy ? REASON_IDLE_TIMEOUT : REASON_NONE);
}

bool web_judge_again(struct flow *flow)
{
    struct web *web = flow->web;

    if (!dial_is_still_allowed(flow) || !origins_are_still_allowed(&web->origins))
        return false;
    if (!web->is_http2)
        return package_is_still_allowed(&web->server.exchange) &&
               forward_judge_again(&web->server.exchange);
    LIST_EACH(link, &web->server2.session.streams) {
        if (!package_is_still_allowed(http2_server_exchange(link)))
            return false;
        forward_judge_again(http2_server_exchange(link));
    }
    return true;
}
