#include "dnsd/upstream/exchange.h"

#include <sys/socket.h>

#include "lib/base/cursor.h"
#include "lib/base/file.h"
#include "lib/base/hash.h"

enum {
    QUERY_SIZE_MAX = DNS_QUESTION_MAX + 16,
    LENGTH_SIZE = 2, /* before each message over TCP */
    FLAG_TRUNCATED = 0x0200,
};

void dns_exchange_stop(struct dns_exchange *exchange)
{
    watch_close(&exchange->watch);
    buffer_free(&exchange->input);
}

/* `reply` is empty if there is none. */
static void finish(struct dns_exchange *exchange, struct slice reply)
{
    struct dns_answer *answer = NULL;

    ignore_result(answer_parse(reply, exchange->name, exchange->type, &answer));
    dns_exchange_stop(exchange);
    exchange->handler(exchange->owner, answer);
}

static int open_socket(struct dns_exchange *exchange, int type, watch_handler *handler)
{
    const struct dns_upstream *server = &exchange->server;
    union socket_address address;
    const socklen_t size = address_to_socket(&server->address, server->port, &address);
    CLEANUP(fd_close)
    int fd = socket(address.any.sa_family, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

    if (fd < 0 ||
        (server->interface[0] && setsockopt(fd, SOL_SOCKET, SO_BINDTODEVICE, server->interface,
                                            sizeof(server->interface)) < 0) ||
        (connect(fd, &address.any, size) < 0 && errno != EINPROGRESS))
        return errno_code();
    watch_init(&exchange->watch, exchange->loop, fd_take(&fd), handler, exchange);
    watch_want(&exchange->watch, type == SOCK_STREAM ? WATCH_WRITE : WATCH_READ);
    return 0;
}

/* A query is small enough for any socket to take whole. */
static int send_query(const struct dns_exchange *exchange)
{
    char query_storage[QUERY_SIZE_MAX], framed_storage[LENGTH_SIZE + QUERY_SIZE_MAX];
    struct buffer query = BUFFER_IN(query_storage), framed = BUFFER_IN(framed_storage);

    dns_query_write(exchange->name, exchange->type, exchange->id, &query);
    buffer_add_prefixed(&framed, buffer_slice(&query), LENGTH_SIZE);

    const struct slice bytes = buffer_slice(exchange->is_tcp ? &framed : &query);
    return send(exchange->watch.fd, bytes.data, bytes.size, MSG_NOSIGNAL) == (ssize_t)bytes.size
               ? 0
               : -EIO;
}

static void on_stream_ready(void *owner, unsigned ready)
{
    struct dns_exchange *exchange = owner;
    char piece[4 * KIB];

    if (exchange->input.limit == 0) {
        exchange->input = BUFFER_UP_TO(LENGTH_SIZE + UINT16_MAX);
        watch_want(&exchange->watch, WATCH_READ);
        if (!(ready & WATCH_WRITE) || send_query(exchange) < 0)
            finish(exchange, SLICE(""));
        return;
    }

    const ssize_t size = recv(exchange->watch.fd, piece, sizeof(piece), 0);
    if (size < 0 && errno == EAGAIN)
        return;
    buffer_add(&exchange->input, (struct slice){piece, (size_t)MAX(size, 0)});

    struct cursor cursor = cursor_over(buffer_slice(&exchange->input));
    const struct slice reply = cursor_prefixed(&cursor, LENGTH_SIZE);
    if (reply.size > 0 || size <= 0 || exchange->input.failed)
        finish(exchange, reply);
}

/* The socket is connected, so only the resolver's datagrams arrive, and its ICMP errors. */
static void on_datagram_ready(void *owner, unsigned ready)
{
    struct dns_exchange *exchange = owner;
    char bytes[4 * KIB];
    const ssize_t size = recv(exchange->watch.fd, bytes, sizeof(bytes), 0);
    const struct slice reply = {bytes, (size_t)MAX(size, 0)};
    struct cursor header = cursor_over(reply);

    (void)ready;
    if (size < 0 ? errno == EAGAIN : cursor_integer(&header, 2) != exchange->id)
        return;
    if (!(cursor_integer(&header, 2) & FLAG_TRUNCATED)) {
        finish(exchange, reply);
        return;
    }
    watch_close(&exchange->watch);
    exchange->is_tcp = true;
    if (open_socket(exchange, SOCK_STREAM, on_stream_ready) < 0)
        finish(exchange, SLICE(""));
}

int dns_exchange_send(struct dns_exchange *exchange, struct event_base *loop)
{
    int status = 0;

    if (!dns_exchange_is_running(exchange)) {
        exchange->loop = loop;
        exchange->id = (uint16_t)random_number();
        exchange->is_tcp = false;
        exchange->input = (struct buffer){0};
        status = open_socket(exchange, SOCK_DGRAM, on_datagram_ready);
    }
    if (status == 0 && !exchange->is_tcp && (status = send_query(exchange)) < 0)
        dns_exchange_stop(exchange);
    return status;
}
