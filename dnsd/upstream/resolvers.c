#include "dnsd/upstream/resolvers.h"

#define CARES_NO_DEPRECATED /* the replacements for the deprecated calls are newer than Debian 12  \
                             */
#include <ares.h>

#include "lib/base/clock.h"
#include "lib/base/hash.h"
#include "lib/base/list.h"
#include "lib/base/text.h"

enum {
    HEDGE_MS = 500,          /* the delay before the next resolver is also asked */
    QUERY_TIMEOUT_MS = 4000, /* within the five seconds that clients wait */
    QUERIES_MAX = 4096,      /* in progress at once */
    /*
     * c-ares sends a query again after each wait, and doubles the wait. Since 1.32 it also shortens
     * the first to 250 ms for a quick resolver, whatever it was told, and may halve the others.
     * Five tries last for QUERY_TIMEOUT_MS even then.
     */
    FIRST_WAIT_MS = 250,
    TRIES = 5,
};

/* Each resolver has its own c-ares channel, so that dnsd controls failover and c-ares does not. */
struct upstream_resolver {
    struct upstream_resolvers *upstreams;
    ares_channel channel;
    struct timer timer;
    struct list sockets;
};

struct resolver_socket {
    struct list link;
    struct upstream_resolver *server;
    struct watch watch;
};

struct upstream_resolvers {
    struct event_base *loop;
    size_t count, preferred, queries;
    struct upstream_resolver servers[DNS_UPSTREAMS_MAX];
};

struct upstream_attempt {
    struct upstream_query *query;
    size_t server;
};

/* It is freed once its handler has been called and c-ares has finished every attempt. */
struct upstream_query {
    struct upstream_resolvers *upstreams;
    struct hostname name;
    uint16_t type;
    upstream_handler *handler; /* NULL once it has been called */
    void *owner;
    struct dns_answer *answer;
    struct timer timer;
    uint64_t deadline_ms;
    size_t first_server, started, running;
    struct upstream_attempt attempts[DNS_UPSTREAMS_MAX];
};

static void set_server_timer(struct upstream_resolver *server)
{
    struct timeval delay;

    if (ares_timeout(server->channel, NULL, &delay))
        timer_start(&server->timer,
                    (uint64_t)delay.tv_sec * 1000 + (uint64_t)delay.tv_usec / 1000 + 1);
    else
        timer_stop(&server->timer);
}

static void on_server_timer(void *owner)
{
    struct upstream_resolver *server = owner;

    ares_process_fd(server->channel, ARES_SOCKET_BAD, ARES_SOCKET_BAD);
    set_server_timer(server);
}

static void on_socket_ready(void *owner, unsigned ready)
{
    const struct resolver_socket *socket = owner;
    struct upstream_resolver *server = socket->server;
    int fd = socket->watch.fd;

    ares_process_fd(server->channel, ready & WATCH_READ ? fd : ARES_SOCKET_BAD,
                    ready & WATCH_WRITE ? fd : ARES_SOCKET_BAD);
    set_server_timer(server);
}

static void on_socket_state(void *owner, ares_socket_t fd, int readable, int writable)
{
    struct upstream_resolver *server = owner;
    struct resolver_socket *socket = NULL;
    unsigned wanted = (readable ? WATCH_READ : 0) | (writable ? WATCH_WRITE : 0);

    LIST_EACH(link, &server->sockets)
        if (CONTAINER_OF(link, struct resolver_socket, link)->watch.fd == fd)
            socket = CONTAINER_OF(link, struct resolver_socket, link);
    if (!socket && wanted && (socket = calloc(1, sizeof(*socket)))) {
        socket->server = server;
        watch_init(&socket->watch, server->upstreams->loop, fd, on_socket_ready, socket);
        list_append(&server->sockets, &socket->link);
    }
    if (socket && wanted) {
        watch_want(&socket->watch, wanted);
    } else if (socket) {
        watch_stop(&socket->watch);
        list_remove(&socket->link);
        free(socket);
    }
}

/* c-ares may call this from inside ares_send(), so the next step is deferred to the timer. */
static void on_reply(void *argument, int status, int timeouts, unsigned char *reply, int size)
{
    const struct upstream_attempt *attempt = argument;
    struct upstream_query *query = attempt->query;

    (void)timeouts;
    query->running--;
    if (query->handler && !query->answer && status == ARES_SUCCESS &&
        answer_parse((struct slice){(const char *)reply, (size_t)size}, &query->name, query->type,
                     &query->answer) == 0)
        query->upstreams->preferred = attempt->server;
    timer_start(&query->timer, 0);
}

static void start_attempt(struct upstream_query *query)
{
    struct upstream_attempt *attempt = &query->attempts[query->started];
    char storage[DNS_QUESTION_MAX + 16];
    struct buffer message = BUFFER_IN(storage);

    *attempt = (struct upstream_attempt){query, (query->first_server + query->started++) %
                                                    query->upstreams->count};
    struct upstream_resolver *server = &query->upstreams->servers[attempt->server];
    query->running++;
    timer_start(&query->timer, HEDGE_MS);
    dns_query_write(&query->name, query->type, (uint16_t)random_number(), &message);
    ares_send(server->channel, (unsigned char *)storage, (int)buffer_size(&message), on_reply,
              attempt);
    set_server_timer(server);
}

static void advance(void *owner)
{
    struct upstream_query *query = owner;
    uint64_t now_ms = clock_now_ms();
    bool is_unresolved = query->handler && !query->answer && now_ms < query->deadline_ms;

    if (is_unresolved && query->started < query->upstreams->count) {
        start_attempt(query);
        return;
    }
    if (is_unresolved && query->running > 0) {
        timer_start(&query->timer, query->deadline_ms - now_ms);
        return;
    }

    upstream_handler *handler = query->handler;
    query->handler = NULL;
    if (handler)
        handler(query->owner, query->answer);
    if (query->running == 0) {
        timer_stop(&query->timer);
        query->upstreams->queries--;
        free(query);
    }
}

int upstreams_query(struct upstream_resolvers *upstreams, const struct hostname *name,
                    uint16_t type, upstream_handler *handler, void *owner)
{
    struct upstream_query *query = upstreams->queries < QUERIES_MAX ? malloc(sizeof(*query)) : NULL;
    if (!query)
        return -ENOBUFS;

    *query = (struct upstream_query){
        .upstreams = upstreams,
        .name = *name,
        .type = type,
        .handler = handler,
        .owner = owner,
        .deadline_ms = clock_now_ms() + QUERY_TIMEOUT_MS,
        .first_server = upstreams->preferred,
    };
    upstreams->queries++;
    timer_init(&query->timer, upstreams->loop, advance, query);
    start_attempt(query);
    return 0;
}

/* Caching and failover are dnsd's own. */
static int open_server(struct upstream_resolver *server)
{
    struct ares_options options = {
        .flags = ARES_FLAG_NOSEARCH | ARES_FLAG_NOALIASES | ARES_FLAG_NOCHECKRESP,
        .timeout = FIRST_WAIT_MS,
        .tries = TRIES,
        .sock_state_cb = on_socket_state,
        .sock_state_cb_data = server,
    };
    int chosen = ARES_OPT_FLAGS | ARES_OPT_TIMEOUTMS | ARES_OPT_TRIES | ARES_OPT_SOCK_STATE_CB;

#ifdef ARES_OPT_QUERY_CACHE
    chosen |= ARES_OPT_QUERY_CACHE; /* with a lifetime of 0 */
#endif
    timer_init(&server->timer, server->upstreams->loop, on_server_timer, server);
    return ares_init_options(&server->channel, &options, chosen);
}

static int set_address(struct upstream_resolver *server, const struct dns_upstream *upstream)
{
    const struct authority address = {.address = upstream->address, .port = upstream->port};
    char text[sizeof(struct authority_text) + sizeof(upstream->interface)];

    /* Since 1.24, c-ares ignores a link-local address unless its interface follows it. */
    const bool names_interface = ARES_VERSION >= 0x011800 && upstream->interface[0];
    TEXT_FORMAT(text, "%s%s%s", authority_format(&address, 0).text, names_interface ? "%" : "",
                names_interface ? upstream->interface : "");
    ares_set_local_dev(server->channel, upstream->interface);
    return ares_set_servers_ports_csv(server->channel, text);
}

int upstreams_set_servers(struct upstream_resolvers *upstreams, const struct dns_upstreams *servers,
                          struct error *error)
{
    int status = ARES_SUCCESS;

    for (size_t i = 0; i < upstreams->count; i++)
        ares_cancel(upstreams->servers[i].channel);
    upstreams->count = servers->count;
    upstreams->preferred = 0;
    for (size_t i = 0; status == ARES_SUCCESS && i < servers->count; i++)
        status = set_address(&upstreams->servers[i], &servers->servers[i]);
    return status == ARES_SUCCESS
               ? 0
               : FAIL(error, -EIO, "c-ares refuses a resolver: %s", ares_strerror(status));
}

int upstreams_open(struct upstream_resolvers **upstreams, struct event_base *loop,
                   const struct dns_upstreams *servers, struct error *error)
{
    struct upstream_resolvers *opened = *upstreams = calloc(1, sizeof(*opened));
    if (!opened)
        return FAIL_MEMORY(error);

    /* The host's list may grow later. */
    const size_t channel_count = servers->is_configured ? servers->count : DNS_UPSTREAMS_MAX;
    int status = ares_library_init(ARES_LIB_INIT_ALL);
    opened->loop = loop;
    for (size_t i = 0; status == ARES_SUCCESS && i < channel_count; i++) {
        opened->servers[i].upstreams = opened;
        status = open_server(&opened->servers[i]);
    }
    if (status != ARES_SUCCESS)
        return FAIL(error, -EIO, "cannot set up c-ares: %s", ares_strerror(status));
    return upstreams_set_servers(opened, servers, error);
}
