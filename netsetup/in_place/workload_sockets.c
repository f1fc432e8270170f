#include "netsetup/in_place/workload_sockets.h"

#include <netinet/tcp.h>

#include "netsetup/kernel/socket_list.h"

enum {
    RESOLVER_SOCKETS_MAX = 8
};

struct inbound_search {
    bool has_listener;
    uint8_t listening[(UINT16_MAX + 1) / 8]; /* a bit for each port */
    struct earlier_connections *found;
};

static void note_listener(void *context, const struct listed_socket *listener)
{
    struct inbound_search *search = context;

    if (listener->address >> 24 == IN_LOOPBACKNET)
        return;
    search->has_listener = true;
    search->listening[listener->port / 8] |= (uint8_t)(1U << listener->port % 8);
}

static void note_connection(void *context, const struct listed_socket *connection)
{
    const struct inbound_search *search = context;
    struct earlier_connections *found = search->found;
    const struct earlier_connection key = {.peer_address = htonl(connection->peer_address),
                                           .peer_port = htons(connection->peer_port),
                                           .address = htonl(connection->address),
                                           .port = htons(connection->port)};

    if (connection->peer_address == 0 || found->count == ARRAY_SIZE(found->connections) ||
        !(search->listening[connection->port / 8] >> connection->port % 8 & 1))
        return;
    /* The kernel may list a socket twice if others open meanwhile. */
    for (size_t i = 0; i < found->count; i++)
        if (memcmp(&found->connections[i], &key, sizeof(key)) == 0)
            return;
    found->connections[found->count++] = key;
}

/* Listing connections searches those of the whole host, so it is skipped if nothing listens. */
int workload_sockets_find_inbound(struct mnl_socket *sockets, struct earlier_connections *found)
{
    struct inbound_search search = {.found = found};
    const int status =
        socket_list_visit(sockets, IPPROTO_TCP, 1U << TCP_LISTEN, note_listener, &search);

    found->count = 0;
    if (status < 0 || !search.has_listener)
        return status;
    return socket_list_visit(sockets, IPPROTO_TCP, 1U << TCP_ESTABLISHED | 1U << TCP_CLOSE_WAIT,
                             note_connection, &search);
}

struct resolver_sockets {
    size_t count;
    struct listed_socket sockets[RESOLVER_SOCKETS_MAX];
};

static void note_resolver(void *context, const struct listed_socket *found)
{
    struct resolver_sockets *resolver = context;

    if (found->address == DOCKER_RESOLVER && found->port != YARD_DNS_PORT &&
        resolver->count < ARRAY_SIZE(resolver->sockets))
        resolver->sockets[resolver->count++] = *found;
}

/* dockerd lets the kernel choose both ports, and an aborted socket loses such a port. */
int workload_sockets_close_resolver(struct mnl_socket *sockets)
{
    struct resolver_sockets resolver = {0};
    int status =
        socket_list_visit(sockets, IPPROTO_TCP, 1U << TCP_LISTEN, note_resolver, &resolver);

    if (status == 0 && resolver.count > 0)
        status = socket_list_visit(sockets, IPPROTO_UDP, 1U << TCP_CLOSE, note_resolver, &resolver);
    for (size_t i = 0; status == 0 && i < resolver.count; i++)
        status = socket_list_abort(sockets, &resolver.sockets[i]);
    return status;
}
