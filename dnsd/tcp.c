#include "dnsd/tcp.h"

#include "dnsd/guest_query.h"
#include "lib/base/cursor.h"
#include "lib/base/file.h"
#include "lib/net/stream.h"

enum {
    CONNECTIONS_PER_SANDBOX_MAX = 32,
    CONNECTIONS_SHARED_MAX = 4096, /* beyond this, each sandbox may still have one connection */
    QUERY_SIZE_MAX = 4096,
    IDLE_MS = 10000,
};

struct dns_tcp_connection {
    struct list link;
    struct stream stream;
    struct timer idle;
    struct buffer input, output;
    struct guest_query query;
    bool waiting, input_ended;
};

static void destroy(void *owner)
{
    struct dns_tcp_connection *connection = owner;
    struct dns_guest *guest = connection->query.guest;

    guest_query_cancel(&connection->query);
    stream_close(&connection->stream);
    timer_stop(&connection->idle);
    buffer_free(&connection->input);
    buffer_free(&connection->output);
    list_remove(&connection->link);
    guest->connection_count--;
    guest->dnsd->connection_count--;
    free(connection);
}

static void send_reply(struct guest_query *query, struct slice reply)
{
    struct dns_tcp_connection *connection = CONTAINER_OF(query, struct dns_tcp_connection, query);

    buffer_add_prefixed(&connection->output, reply, 2);
    connection->waiting = false;
    timer_start(&connection->idle, IDLE_MS);
    watch_wake(&connection->stream.watch);
}

/* Handles the next query in the input. Fails with -EAGAIN until all of it has arrived. */
static int take_query(struct dns_tcp_connection *connection)
{
    struct cursor cursor = cursor_over(buffer_slice(&connection->input));
    size_t size = cursor_u16(&cursor);
    struct slice message = cursor_bytes(&cursor, size);
    char storage[GUEST_QUERY_REPLY_MAX];
    struct buffer reply = BUFFER_IN(storage);

    if (size > QUERY_SIZE_MAX)
        return -EMSGSIZE;
    if (cursor.failed)
        return connection->input_ended ? -EPIPE : -EAGAIN;

    enum guest_query_result state = guest_query_answer(&connection->query, message, &reply);
    buffer_consume(&connection->input, 2 + size);
    connection->waiting = true;
    if (state == GUEST_QUERY_ANSWERED)
        send_reply(&connection->query, buffer_slice(&reply));
    else if (state == GUEST_QUERY_NEEDS_UPSTREAM)
        guest_query_send_upstream(&connection->query);
    return state == GUEST_QUERY_IGNORED ? -EBADMSG : 0;
}

static void on_ready(void *owner, unsigned ready)
{
    struct dns_tcp_connection *connection = owner;
    ssize_t got = ready & WATCH_READ
                      ? stream_read(&connection->stream, &connection->input, QUERY_SIZE_MAX)
                      : -EAGAIN;
    int status = got < 0 && got != -EAGAIN ? (int)got
                                           : stream_flush(&connection->stream, &connection->output);
    unsigned wanted = status == -EAGAIN ? WATCH_WRITE : 0;

    connection->input_ended |= got == 0;
    if (status == 0 && !connection->waiting) {
        status = take_query(connection);
        wanted = status == -EAGAIN ? WATCH_READ : 0;
    }
    if (status < 0 && status != -EAGAIN)
        destroy(connection);
    else
        stream_want(&connection->stream, wanted);
}

static void serve(struct dns_guest *guest, uint32_t client, int fd)
{
    struct dnsd *dnsd = guest->dnsd;
    size_t allowed =
        dnsd->connection_count < CONNECTIONS_SHARED_MAX ? CONNECTIONS_PER_SANDBOX_MAX : 1;
    struct dns_tcp_connection *connection =
        guest->connection_count < allowed ? calloc(1, sizeof(*connection)) : NULL;

    if (!connection) {
        socket_reset_on_close(fd);
        fd_close(&fd);
        return;
    }
    connection->input = BUFFER_UP_TO(2 + QUERY_SIZE_MAX);
    connection->output = BUFFER_UP_TO(2 + GUEST_QUERY_REPLY_MAX);
    connection->query.guest = guest;
    connection->query.client = client;
    connection->query.over_tcp = true;
    connection->query.send_reply = send_reply;
    list_append(&guest->connections, &connection->link);
    guest->connection_count++;
    dnsd->connection_count++;
    timer_init(&connection->idle, dnsd->worker.loop, destroy, connection);
    timer_start(&connection->idle, IDLE_MS);
    stream_open(&connection->stream, dnsd->worker.loop, fd, on_ready, connection);
    stream_want(&connection->stream, WATCH_READ);
}

static void on_accept(void *guest, int fd)
{
    serve(guest, 0, fd);
}

static void on_shared_accept(void *dnsd, int fd)
{
    struct sockaddr_in peer = {0};

    getpeername(fd, (struct sockaddr *)&peer, &(socklen_t){sizeof(peer)});

    struct dns_guest *guest = guest_query_identify_client(dnsd, &peer);
    if (guest)
        serve(guest, ntohl(peer.sin_addr.s_addr), fd);
    else
        fd_close(&fd);
}

void tcp_open_shared(struct dnsd *dnsd, int listener)
{
    acceptor_open(&dnsd->shared_tcp, dnsd->worker.loop, listener, on_shared_accept, dnsd);
}

void tcp_open(struct dns_guest *guest, int listener)
{
    acceptor_open(&guest->tcp, guest->dnsd->worker.loop, listener, on_accept, guest);
}

void tcp_close(struct dns_guest *guest)
{
    LIST_EACH(link, &guest->connections) {
        struct dns_tcp_connection *connection = CONTAINER_OF(link, struct dns_tcp_connection, link);
        stream_abort(&connection->stream);
        destroy(connection);
    }
    acceptor_close(&guest->tcp);
}
