#include "proxyd/http/pool.h"

#include "lib/tls/stream.h"
#include "proxyd/core/records.h"
#include "proxyd/upstream/dial.h"

static struct origin *origin_of(struct list *link)
{
    return CONTAINER_OF(link, struct origin, link);
}

static void destroy(struct origin *origin, enum reason reason)
{
    list_remove(&origin->link);
    timer_stop(&origin->deadline);
    http_client_destroy(origin->client);
    dial_cancel(origin->flow);
    contact_close(origin->flow, reason);
    if (origin->flow != origin->pool->flow)
        flow_end(origin->flow, reason);
    free(origin);
}

void origins_note_room(struct origins *pool)
{
    if (!list_is_empty(&pool->waits))
        timer_ensure(&pool->turn, 0);
}

static void on_ended(void *owner, int cause)
{
    struct origin *origin = owner;

    origins_note_room(origin->pool);
    destroy(origin, cause == 0          ? REASON_NONE
                    : cause == -EBADMSG ? REASON_BAD_RESPONSE
                    : cause == -ELOOP   ? REASON_HTTP2_FLOOD
                                        : REASON_CONNECTION_RESET);
}

/* While another connection works, those who wait can have their turns on that. */
static void fail_waits(struct origins *pool, enum reason reason, const char *detail)
{
    for (struct list *link; list_is_empty(&pool->all) && (link = list_pop(&pool->waits));) {
        struct origin_wait *wait = CONTAINER_OF(link, struct origin_wait, link);
        wait->handler(wait, NULL, reason, detail);
    }
}

static void fail(struct origin *origin, enum reason reason, const char *detail)
{
    struct origins *pool = origin->pool;

    if (origin->flow->origin.metering.spent)
        reason = contact_spent_reason(origin->flow);
    destroy(origin, reason);
    fail_waits(pool, reason, detail);
}

static bool leads_to(const struct origin *origin, const struct origin_wait *wait)
{
    return authority_same_host(&origin->flow->target, &wait->target) &&
           origin->flow->target.port == wait->target.port &&
           (origin->takes_upgrade || !wait->upgrades);
}

static bool serve(struct origins *pool, struct origin_wait *wait)
{
    LIST_EACH(link, &pool->all) {
        struct origin *origin = origin_of(link);
        if (origin->client && leads_to(origin, wait) && http_client_has_room(origin->client)) {
            list_remove(&wait->link);
            wait->handler(wait, origin, REASON_NONE, NULL);
            return true;
        }
    }
    return false;
}

static void serve_waits(struct origins *pool)
{
    for (struct list *link; (link = list_first(&pool->waits)) &&
                            serve(pool, CONTAINER_OF(link, struct origin_wait, link));)
        continue;
}

static void begin_http(struct origin *origin)
{
    struct stream *stream = &origin->flow->origin;
    bool is_http2 = tls_stream_speaks_http2(stream);

    timer_stop(&origin->deadline);
    origin->pool->speaks_http1 = !is_http2;
    origin->takes_upgrade = !is_http2 && origin->flow->path != PATH_PROXY_REQUESTS;
    origin->client =
        is_http2 ? http2_client_new(stream, &origin->flow->sandbox->window_budget, on_ended, origin)
                 : http1_client_new(stream, on_ended, origin);
    if (!origin->client) {
        fail(origin, REASON_BUSY, NULL);
        return;
    }
    serve_waits(origin->pool);
    origins_note_room(origin->pool);
}

static void shake_hands(void *owner, unsigned ready)
{
    struct origin *origin = owner;
    const char *cause = NULL;
    int status = tls_stream_shake_hands(&origin->flow->origin, &cause);
    long verdict = SSL_get_verify_result(tls_stream_session(&origin->flow->origin));

    (void)ready;
    if (verdict != X509_V_OK)
        fail(origin, REASON_ORIGIN_CERTIFICATE, X509_verify_cert_error_string(verdict));
    else if (status == 0)
        begin_http(origin);
    else if (status != -EAGAIN)
        fail(origin, REASON_ORIGIN_TLS_FAILED, cause);
}

static void on_timeout(void *origin)
{
    fail(origin, REASON_CONNECT_TIMEOUT, NULL);
}

static void on_dialled(void *owner, enum reason failure)
{
    struct origin *origin = owner;
    struct flow *flow = origin->flow;

    if (failure != REASON_NONE) {
        fail(origin, failure, NULL);
    } else if (!flow->inspected) {
        begin_http(origin);
    } else if (tls_stream_start(&flow->origin,
                                verifier_new_connection(&flow_proxy(flow)->verifier, &flow->target,
                                                        !origin->takes_upgrade),
                                SLICE("")) < 0) {
        fail(origin, REASON_BUSY, NULL);
    } else {
        timer_start(&origin->deadline, flow_config(flow)->timeouts.connect_ms);
        stream_hand_over(&flow->origin, shake_hands, origin);
        shake_hands(origin, 0);
    }
}

static struct origin *add(struct origins *pool)
{
    struct origin *origin = calloc(1, sizeof(*origin));
    bool is_flow_free = true;

    LIST_EACH(link, &pool->all)
        is_flow_free &= origin_of(link)->flow != pool->flow;
    if (!origin || !(origin->flow = is_flow_free ? pool->flow : flow_branch(pool->flow))) {
        free(origin);
        return NULL;
    }
    origin->pool = pool;
    timer_init(&origin->deadline, flow_proxy(pool->flow)->worker.loop, on_timeout, origin);
    list_append(&pool->all, &origin->link);
    return origin;
}

/* Returns false if there is no room for another. */
static bool connect_for(struct origins *pool, const struct origin_wait *wait)
{
    LIST_EACH(link, &pool->all) /* the idle ones that are of no use to it */
        if (origin_of(link)->client ? origin_of(link)->client->fetch_count == 0
                                    : !leads_to(origin_of(link), wait))
            destroy(origin_of(link), REASON_NONE);

    struct origin *origin = add(pool);
    if (!origin)
        return false;
    origin->takes_upgrade = wait->upgrades;
    origin->flow->target = wait->target;
    /* Proxies pass plain requests on, but not an upgrade. */
    dial_start(origin->flow,
               wait->upgrades || pool->flow->inspected ? PATH_PROXY_TUNNEL : PATH_PROXY_REQUESTS,
               on_dialled, origin);
    return true;
}

/* Until an origin has shown that it takes one request at a time, one new connection may serve them
 * all. */
static void take_turn(void *owner)
{
    struct origins *pool = owner;
    size_t waiting = 0, connecting = 0;

    serve_waits(pool);
    LIST_EACH(link, &pool->waits)
        waiting++;
    LIST_EACH(link, &pool->all)
        connecting += !origin_of(link)->client;
    for (; connecting < (pool->speaks_http1 ? waiting : 1) && !list_is_empty(&pool->waits);
         connecting++) {
        if (!connect_for(pool, CONTAINER_OF(list_first(&pool->waits), struct origin_wait, link))) {
            fail_waits(pool, REASON_BUSY, NULL);
            return;
        }
    }
}

void origins_ask(struct origins *pool, struct origin_wait *wait)
{
    bool is_first = list_is_empty(&pool->waits);

    list_append(&pool->waits, &wait->link);
    if (is_first)
        take_turn(pool);
    else if (pool->speaks_http1)
        origins_note_room(pool);
}

void origins_init(struct origins *pool, struct flow *flow)
{
    *pool = (struct origins){.flow = flow};
    timer_init(&pool->turn, flow_proxy(flow)->worker.loop, take_turn, pool);

    struct origin *origin = flow->in_contact ? add(pool) : NULL;
    if (origin)
        begin_http(origin);
    else
        contact_close(flow, REASON_BUSY);
}

void origins_stop(struct origins *pool, enum reason reason)
{
    timer_stop(&pool->turn);
    LIST_EACH(link, &pool->all)
        destroy(origin_of(link), reason);
}

bool origins_are_connecting(const struct origins *pool)
{
    LIST_EACH(link, &pool->all)
        if (!origin_of(link)->client)
            return true;
    return false;
}

bool origins_are_still_allowed(const struct origins *pool)
{
    LIST_EACH(link, &pool->all)
        if (!dial_is_still_allowed(origin_of(link)->flow))
            return false;
    return true;
}

void origins_sweep_branches(const struct origins *pool)
{
    LIST_EACH(link, &pool->all) {
        struct stream *stream = &origin_of(link)->flow->origin;
        if (origin_of(link)->flow != pool->flow)
            socket_memory_sweep(&stream->memory, stream->watch.fd);
    }
}
