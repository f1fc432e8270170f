#include "proxyd/http/session.h"

#include "lib/http2/server.h"
#include "lib/policy/eval/decide_http.h"
#include "lib/tls/stream.h"
#include "proxyd/core/proxy_auth.h"
#include "proxyd/core/records.h"
#include "proxyd/core/refusal.h"
#include "proxyd/core/route.h"
#include "proxyd/http/forward.h"
#include "proxyd/http/info_endpoint.h"
#include "proxyd/packages/download.h"

#define HTTP2_PREFACE_START "PRI * HTTP/2.0\r\n"

enum {
    GO_AWAY_WAIT_MS = 1000 /* for the requests that crossed the first GOAWAY */
};

struct http_session {
    struct downstream *client;
    const struct http_session_calls *calls;
    void *owner;
    struct upstream_pool pool;
    bool is_http2;
    uint64_t next_go_away_ms; /* 0 before the first GOAWAY, and UINT64_MAX after the second */
    union {
        struct http_server http1;
        struct http2_server http2;
    };
};

static void deny(const struct downstream *client, struct exchange *exchange,
                 const struct authority *target, struct decision decision)
{
    flow_record_denied_request(&client->flow, target, &decision, &exchange->request);
    refusal_send_denial(exchange, &decision, target);
}

/* For a request that fails before its own target is known. The connection then closes. */
static void deny_unrouted(const struct downstream *client, struct exchange *exchange,
                          enum reason reason)
{
    const struct authority target = downstream_known_target(client);

    exchange->request.keep_alive = false;
    deny(client, exchange, &target, decision_deny(reason));
}

static void serve_connect(struct http_session *session, struct exchange *exchange,
                          const struct authority *target)
{
    struct downstream *client = session->client;
    const struct decision decision =
        client->pinned || session->is_http2
            ? decision_deny(REASON_NAME_MISMATCH)
            : decide_connection(flow_policy_context(&client->flow), target);

    client->flow.protocol = FLOW_CONNECT;
    if (!decision_allows(&decision)) {
        flow_record_denial(&client->flow, target, &decision, NULL);
        refusal_send_denial(exchange, &decision, target);
        return;
    }
    upstream_pool_close_all(&session->pool, REASON_NONE);
    client->target = *target;
    session->calls->connect_requested(session->owner, &decision);
}

void http_session_answer_connect(struct http_session *session, enum reason reason)
{
    struct exchange *exchange = &session->http1.exchange;

    INVARIANT(!session->is_http2);
    if (reason != REASON_NONE) {
        refusal_send(exchange, reason, &session->client->target, NULL);
        return;
    }
    exchange_respond(exchange,
                     &(struct http_head){.status = 200, .phrase = SLICE("Connection established")});
    exchange_hijack(exchange);
}

/* `host` is NULL if the request names none. */
static void serve_request(struct http_session *session, struct exchange *exchange,
                          const struct authority *host)
{
    struct downstream *client = session->client;
    const struct slice method = exchange->request.method, path = http_path(&exchange->request);
    char decoded[sizeof(((struct package_request_message *)0)->path)];
    struct authority target;

    /* The path matters here only to recognise a registry, whose paths can all be decoded. */
    const bool is_decoded = url_decode(path, decoded, sizeof(decoded)) == 0;
    struct decision decision =
        route_by_name(client, host, is_decoded ? slice_of(decoded) : path, &target);

    if (decision_allows(&decision) && decision.registry)
        decision = decide_registry_request(&decision, method, path, is_decoded);
    /* An HTTP/2 connection in clear serves one host, as it does in TLS. */
    if (decision_allows(&decision) && session->is_http2 && !client->pinned) {
        client->target = target;
        client->pinned = true;
    }
    if (client->flow.sandbox->request_count >= eval_limit(flow_policy_context(&client->flow),
                                                          LIMIT_CONNECTIONS,
                                                          POLICY_DEFAULT_CONNECTIONS))
        decision = decision_deny(REASON_CONNECTION_LIMIT);
    if (!decision_allows(&decision))
        deny(client, exchange, &target, decision);
    else if (decision.destination == DESTINATION_GATEWAY)
        info_endpoint_serve(client->flow.sandbox, exchange);
    else if (!decision.registry)
        forward_request(&session->pool, http_filters, exchange, &target, &decision);
    else
        package_download_start(client, exchange, &target, &decision, decoded);
}

/* A connection to listen.proxy belongs to the first sandbox that authenticated on it. */
static bool has_foreign_token(const struct downstream *client, const struct http_head *request)
{
    return client->flow.via_listener && !client->pinned && request->proxy_credentials.data &&
           proxy_auth_by_header(flow_proxy(&client->flow), request->proxy_credentials) !=
               client->flow.sandbox;
}

static void on_request(void *owner, struct exchange *exchange)
{
    struct http_session *session = owner;
    struct downstream *client = session->client;
    const struct http_head *request = &exchange->request;
    const bool is_connect = slice_is(request->method, "CONNECT");
    const bool has_host = request->authority.size > 0;
    struct authority host = {0};

    client->flow.protocol = client->flow.inspected ? FLOW_HTTPS : FLOW_HTTP;
    /* The client's next connection goes to the instance that has taken over. */
    if (worker_is_draining(&flow_proxy(&client->flow)->worker) && !is_connect)
        exchange->request.keep_alive = false;
    if (client->refusal != REASON_NONE) {
        exchange->request.keep_alive = false;
        refusal_send(exchange, client->refusal, &client->target, NULL);
    } else if (has_foreign_token(client, request)) {
        deny_unrouted(client, exchange, REASON_UNKNOWN_CLIENT);
    } else if ((has_host && authority_parse(request->authority, &host) < 0) ||
               (is_connect && host.port == 0)) {
        deny_unrouted(client, exchange, REASON_BAD_NAME);
    } else if (is_connect) {
        serve_connect(session, exchange, &host);
    } else {
        serve_request(session, exchange, has_host ? &host : NULL);
    }
}

static void on_bad_request(void *owner, struct exchange *exchange, int cause)
{
    const struct http_session *session = owner;
    deny_unrouted(session->client, exchange,
                  cause == -EMSGSIZE ? REASON_HEAD_TOO_LARGE : REASON_BAD_REQUEST);
}

/* The limit or the protocol rule that the client broke, if that is what ended the session. */
static enum reason find_violation(const struct http_session *session)
{
    if (session->client->stream.throttle.limit_event)
        return REASON_DOWNLOAD_LIMIT;
    switch (session->is_http2 ? session->http2.failure : 0) {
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

static void on_ended(void *owner, enum http_server_end ending)
{
    struct http_session *session = owner;
    struct downstream *client = session->client;
    const enum reason violation = find_violation(session);

    if (violation != REASON_NONE)
        flow_record_denial_reason(&client->flow, &client->target, violation);
    if (ending == HTTP_ENDED_HIJACKED)
        buffer_add(&client->pending, buffer_slice(&session->http1.input));
    if (ending == HTTP_ENDED_HIJACKED && !client->pending.failed)
        session->calls->connect_established(session->owner);
    else
        session->calls->ended(session->owner,
                              ending == HTTP_ENDED_CLOSE ? REASON_NONE : REASON_CONNECTION_RESET);
}

struct http_session *http_session_new(struct downstream *client,
                                      const struct http_session_calls *calls, void *owner)
{
    struct http_session *session = malloc(sizeof(*session));

    if (!session)
        return NULL;
    session->client = client;
    session->calls = calls;
    session->owner = owner;
    session->next_go_away_ms = 0;
    session->is_http2 =
        (client->flow.inspected && slice_is(tls_stream_protocol(&client->stream), "h2")) ||
        slice_starts_with(buffer_slice(&client->pending), HTTP2_PREFACE_START);
    upstream_pool_init(&session->pool, client, session->is_http2);
    return session;
}

void http_session_adopt(struct http_session *session, struct upstream_connection *upstream)
{
    upstream->flow.protocol = upstream->flow.inspected ? FLOW_HTTPS : FLOW_HTTP;
    upstream_pool_adopt(&session->pool, upstream);
}

int http_session_start(struct http_session *session)
{
    static const struct http_server_callbacks calls = {on_request, on_bad_request, on_ended};
    struct downstream *client = session->client;
    const struct slice read_ahead = buffer_slice(&client->pending);
    int status = 0;

    if (session->is_http2)
        status = http2_server_start(&session->http2, &client->stream, read_ahead, &calls, session);
    else
        http_server_start(&session->http1, &client->stream, read_ahead, &calls, session);
    buffer_free(&client->pending);
    return status;
}

void http_session_free(struct http_session *session, enum reason reason)
{
    if (!session)
        return;
    if (session->is_http2)
        http2_server_stop(&session->http2);
    else
        http_server_stop(&session->http1);
    upstream_pool_close_all(&session->pool, reason);
    free(session);
}

void http_session_keep_alive(struct http_session *session, uint64_t now_ms)
{
    if (session->is_http2)
        session->http2.session.last_activity_ms = now_ms;
    else
        session->http1.last_activity_ms = now_ms;
}

/*
 * Some clients abandon their open streams at a GOAWAY. So a busy session gets one only when half of
 * the time to drain has passed.
 */
static void drain_http2(struct http_session *session, uint64_t now_ms)
{
    const struct flow_info *flow = &session->client->flow;
    const struct proxy *proxy = flow_proxy(flow);

    if (!worker_is_draining(&proxy->worker) || now_ms < session->next_go_away_ms)
        return;
    if (session->next_go_away_ms > 0)
        session->next_go_away_ms = UINT64_MAX;
    else if (session->http2.session.stream_count == 0 ||
             now_ms > proxy->drain_began_ms + flow_config(flow)->timeouts.drain_ms / 2)
        session->next_go_away_ms = now_ms + GO_AWAY_WAIT_MS;
    else
        return;
    http2_server_go_away(&session->http2);
}

void http_session_sweep(struct http_session *session, uint64_t now_ms)
{
    const struct config *config = flow_config(&session->client->flow);
    bool is_busy, is_overdue;

    if (session->is_http2) {
        drain_http2(session, now_ms);
        is_busy = session->http2.session.stream_count > 0;
        is_overdue = now_ms > session->http2.session.last_activity_ms + config->timeouts.idle_ms;
    } else {
        is_busy = session->http1.phase == SERVER_EXCHANGING;
        is_overdue = http_server_has_timed_out(&session->http1, now_ms, config->timeouts.sniff_ms,
                                               config->timeouts.idle_ms);
    }
    upstream_pool_sweep(&session->pool);
    if (is_overdue && !upstream_pool_is_connecting(&session->pool))
        session->calls->ended(session->owner, is_busy ? REASON_IDLE_TIMEOUT : REASON_NONE);
}

bool http_session_recheck(struct http_session *session)
{
    if (!upstream_pool_is_allowed(&session->pool))
        return false;
    if (!session->is_http2)
        return package_download_is_allowed(&session->http1.exchange) &&
               forward_recheck(&session->http1.exchange);
    LIST_EACH(link, &session->http2.session.streams) {
        if (!package_download_is_allowed(http2_server_exchange(link)))
            return false;
        forward_recheck(http2_server_exchange(link)); /* resets only that stream */
    }
    return true;
}
