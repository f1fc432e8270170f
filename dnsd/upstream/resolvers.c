#include "dnsd/upstream/resolvers.h"

#include "dnsd/upstream/exchange.h"
#include "lib/base/clock.h"

enum {
    HEDGE_MS = 500,          /* the delay before the next resolver is also asked */
    QUERY_TIMEOUT_MS = 4000, /* within the five seconds that clients wait */
    ROUNDS = 2,              /* each resolver is tried twice, because a datagram may be lost */
    SOCKETS_MAX = 4096,
};

struct upstream_attempt {
    struct upstream_query *query;
    struct dns_exchange exchange;
};

struct upstream_query {
    struct upstream_resolvers *upstreams;
    struct hostname name;
    upstream_handler *handler;
    void *owner;
    struct timer timer;
    uint64_t deadline_ms;
    size_t first_server, send_count, running_count, server_count;
    struct upstream_attempt attempts[]; /* one for each resolver */
};

static void finish(struct upstream_query *query, struct dns_answer *answer)
{
    for (size_t i = 0; i < query->server_count; i++)
        dns_exchange_stop(&query->attempts[i].exchange);
    query->upstreams->socket_count -= query->running_count;
    timer_stop(&query->timer);
    query->handler(query->owner, answer);
    free(query);
}

static void on_exchange_ended(void *owner, struct dns_answer *answer)
{
    const struct upstream_attempt *attempt = owner;
    struct upstream_query *query = attempt->query;

    query->running_count--;
    query->upstreams->socket_count--;
    if (!answer) {
        timer_start(&query->timer, 0);
        return;
    }
    query->upstreams->preferred = (size_t)(attempt - query->attempts);
    finish(query, answer);
}

static void send_next(struct upstream_query *query)
{
    struct upstream_resolvers *upstreams = query->upstreams;
    struct dns_exchange *exchange =
        &query->attempts[(query->first_server + query->send_count++) % query->server_count]
             .exchange;
    const bool was_running = dns_exchange_is_running(exchange);
    const bool is_running = (was_running || upstreams->socket_count < SOCKETS_MAX) &&
                            dns_exchange_send(exchange, upstreams->loop) == 0;

    query->running_count = query->running_count - was_running + is_running;
    upstreams->socket_count = upstreams->socket_count - was_running + is_running;
    timer_start(&query->timer, is_running ? HEDGE_MS : 0);
}

static void advance(void *owner)
{
    struct upstream_query *query = owner;
    const uint64_t now_ms = clock_now_ms();

    if (now_ms < query->deadline_ms && query->send_count < ROUNDS * query->server_count)
        send_next(query);
    else if (now_ms < query->deadline_ms && query->running_count > 0)
        timer_start(&query->timer, query->deadline_ms - now_ms);
    else
        finish(query, NULL);
}

int upstreams_query(struct upstream_resolvers *upstreams, const struct hostname *name,
                    uint16_t type, upstream_handler *handler, void *owner)
{
    const struct dns_upstreams *list = upstreams->list;
    struct upstream_query *query =
        upstreams->socket_count < SOCKETS_MAX && list->count > 0
            ? malloc(sizeof(*query) + list->count * sizeof(query->attempts[0]))
            : NULL;

    if (!query)
        return -ENOBUFS;
    *query = (struct upstream_query){
        .upstreams = upstreams,
        .name = *name,
        .handler = handler,
        .owner = owner,
        .deadline_ms = clock_now_ms() + QUERY_TIMEOUT_MS,
        .first_server = upstreams->preferred,
        .server_count = list->count,
    };
    for (size_t i = 0; i < list->count; i++)
        query->attempts[i] =
            (struct upstream_attempt){query,
                                      {list->servers[i], &query->name, type, on_exchange_ended,
                                       .owner = &query->attempts[i]}};
    timer_init(&query->timer, upstreams->loop, advance, query);
    send_next(query);
    return 0;
}
