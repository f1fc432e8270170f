#include "proxyd/http/pool.h"

static struct upstream_connection *upstream_of(struct list *link)
{
    return CONTAINER_OF(link, struct upstream_connection, link);
}

static struct pool_wait *first_wait(const struct upstream_pool *pool)
{
    struct list *link = list_first(&pool->waits);
    return link ? CONTAINER_OF(link, struct pool_wait, link) : NULL;
}

void upstream_pool_wake(struct upstream_pool *pool)
{
    if (!list_is_empty(&pool->waits))
        timer_ensure(&pool->dispatch, 0);
}

/* Fails the waiting requests, unless another connection remains on which they can take turns. */
static void fail_waits(struct upstream_pool *pool, const struct error *failure)
{
    for (struct pool_wait *wait; list_is_empty(&pool->connections) && (wait = first_wait(pool));) {
        list_remove(&wait->link);
        wait->handler(wait, NULL, failure);
    }
}

static bool suits(const struct upstream_connection *upstream, const struct pool_wait *wait)
{
    return upstream_leads_to(upstream, wait->target) &&
           (upstream->allows_upgrade || !wait->needs_upgrade);
}

static struct upstream_connection *find_available(const struct upstream_pool *pool,
                                                  const struct pool_wait *wait)
{
    LIST_EACH(link, &pool->connections) {
        struct upstream_connection *upstream = upstream_of(link);
        if (upstream->http && http_client_can_start_request(upstream->http) &&
            suits(upstream, wait))
            return upstream;
    }
    return NULL;
}

/* Serves the waiting requests in order, until one finds no connection with room. */
static void serve_waits(struct upstream_pool *pool)
{
    struct upstream_connection *upstream;
    struct pool_wait *wait;

    while ((wait = first_wait(pool)) && (upstream = find_available(pool, wait))) {
        list_remove(&wait->link);
        wait->handler(wait, upstream, NULL);
    }
}

static void on_approved(void *owner, struct upstream_connection *upstream)
{
    const struct upstream_pool *pool = owner;
    const struct authority target = upstream_target(upstream);

    downstream_keep_grant(pool->client, &target, upstream->approved);
}

static void on_connected(void *owner, struct upstream_connection *upstream,
                         const struct error *failure)
{
    static const struct error out_of_memory = {.reason = REASON_BUSY};
    struct upstream_pool *pool = owner;

    if (!failure && upstream_start_http(upstream) < 0)
        failure = &out_of_memory;
    if (failure) {
        upstream_close(upstream, failure->reason);
        fail_waits(pool, failure);
        return;
    }
    pool->origin_is_http1 = !upstream->is_http2;
    serve_waits(pool);
    upstream_pool_wake(pool);
}

static void on_ended(void *pool, struct upstream_connection *upstream, enum reason reason)
{
    upstream_pool_wake(pool);
    upstream_close(upstream, reason);
}

static void add(struct upstream_pool *pool, struct upstream_connection *upstream)
{
    static const struct upstream_calls calls = {on_approved, on_connected, on_ended};

    upstream_set_owner(upstream, &calls, pool);
    list_append(&pool->connections, &upstream->link);
}

/* Starts a connection for `wait`. Fails if there is no memory or no slot for one. */
static int connect_for(struct upstream_pool *pool, const struct pool_wait *wait)
{
    struct downstream *client = pool->client;
    bool is_client_slot_used = false;
    struct error error;

    /* Close the connections that are of no use: idle, or still connecting to another target. */
    LIST_EACH(link, &pool->connections) {
        struct upstream_connection *each = upstream_of(link);
        if (each->http ? each->http->request_count == 0 : !suits(each, wait))
            upstream_close(each, REASON_NONE);
        else if (!each->has_slot)
            is_client_slot_used = true;
    }

    const struct upstream_options options = {
        .carries_http = true,
        .needs_upgrade = wait->needs_upgrade,
        .wants_http2 = pool->client_is_http2,
        .approved = downstream_find_grant(client, wait->target),
    };
    struct upstream_connection *upstream = upstream_new(&client->flow, wait->target, options);
    if (!upstream)
        return -ENOMEM;

    const int status = is_client_slot_used ? upstream_acquire_slot(upstream, &error) : 0;
    if (status < 0) {
        upstream_close(upstream, REASON_NONE);
        return status;
    }
    client->target = *wait->target; /* for any record about the connection as a whole */
    add(pool, upstream);
    upstream_connect(upstream, false);
    return 0;
}

/*
 * Serves what it can, and opens connections for the rest. It opens only one until the origin has
 * turned out to speak HTTP/1.1, because one HTTP/2 connection would serve all the requests.
 */
static void dispatch(void *owner)
{
    struct upstream_pool *pool = owner;
    size_t waiting = 0, connecting = 0;

    serve_waits(pool);
    LIST_EACH(link, &pool->waits)
        waiting++;
    LIST_EACH(link, &pool->connections)
        connecting += !upstream_of(link)->http;
    for (; connecting < (pool->origin_is_http1 ? waiting : 1) && first_wait(pool); connecting++) {
        if (connect_for(pool, first_wait(pool)) < 0) {
            fail_waits(pool, &(struct error){.reason = REASON_BUSY});
            return;
        }
    }
}

void upstream_pool_acquire(struct upstream_pool *pool, struct pool_wait *wait)
{
    const bool is_first = list_is_empty(&pool->waits);

    list_append(&pool->waits, &wait->link);
    if (is_first)
        dispatch(pool);
    else if (pool->origin_is_http1)
        upstream_pool_wake(pool);
}

void upstream_pool_init(struct upstream_pool *pool, struct downstream *client, bool client_is_http2)
{
    *pool = (struct upstream_pool){.client = client, .client_is_http2 = client_is_http2};
    timer_init(&pool->dispatch, flow_loop(&client->flow), dispatch, pool);
}

void upstream_pool_adopt(struct upstream_pool *pool, struct upstream_connection *upstream)
{
    add(pool, upstream);
    upstream->carries_http = true;
    upstream->is_http2 = pool->client_is_http2;
    if (upstream->flow.inspected && !upstream->stream.layer)
        upstream_start_tls(upstream, SLICE(""));
    else
        on_connected(pool, upstream, NULL);
}

void upstream_pool_close_all(struct upstream_pool *pool, enum reason reason)
{
    timer_stop(&pool->dispatch);
    LIST_EACH(link, &pool->connections)
        upstream_close(upstream_of(link), reason);
}

bool upstream_pool_is_connecting(const struct upstream_pool *pool)
{
    LIST_EACH(link, &pool->connections)
        if (!upstream_of(link)->http)
            return true;
    return false;
}

bool upstream_pool_is_allowed(const struct upstream_pool *pool)
{
    LIST_EACH(link, &pool->connections)
        if (!upstream_is_allowed(upstream_of(link)))
            return false;
    return true;
}

void upstream_pool_sweep(const struct upstream_pool *pool)
{
    LIST_EACH(link, &pool->connections)
        upstream_sweep(upstream_of(link));
}
