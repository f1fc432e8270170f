#include "proxyd/listen/proxy_listener.h"

#include "lib/base/file.h"
#include "lib/http/head.h"
#include "lib/net/socks.h"
#include "proxyd/connection.h"
#include "proxyd/core/proxy_auth.h"

#define READ_SIZE (16 * KIB)

enum {
    /* Beyond this the oldest is dropped, so that silent clients cannot keep others out. */
    PENDING_CLIENTS_MAX = 256,
    CHALLENGES_MAX = 4,
};

struct pending_client {
    struct list link;
    struct proxy_listener *listener;
    struct stream stream;
    struct timer timeout;
    struct address address;
    struct buffer input;
    size_t scanned;
    uint64_t bytes_to_skip; /* the rest of a request that was answered with 407 */
    unsigned challenges;
    bool awaits_password;
};

enum auth_step {
    AUTH_NEEDS_INPUT,
    AUTH_CONTINUE,
    AUTH_FINISHED, /* the client has been admitted or turned away */
};

static void destroy(void *owner)
{
    struct pending_client *client = owner;

    list_remove(&client->link);
    client->listener->pending_count--;
    stream_close(&client->stream);
    timer_stop(&client->timeout);
    buffer_free(&client->input);
    free(client);
}

static struct proxy_sandbox *find_by_address(const struct pending_client *client)
{
    return proxy_sandbox_of(
        sandbox_table_find_source(&client->listener->proxy->sandbox_table, &client->address));
}

/* The replies are small and nothing is queued before them, so a short write is a failure. */
static int send_reply(struct pending_client *client, struct slice bytes)
{
    return stream_write(&client->stream, bytes) == (ssize_t)bytes.size ? 0 : -EPIPE;
}

static void record_unknown_client(const struct pending_client *client, const char *protocol)
{
    struct record record;

    record_begin(&record, RECORD_CONNECT, NULL);
    record_add_text(&record, FIELD_CLIENT, address_format(&client->address).text);
    record_add_verdict(&record, VERDICT_DENY, REASON_UNKNOWN_CLIENT);
    record_add_text(&record, FIELD_PROTOCOL, protocol);
    recorder_coalesce(&client->listener->proxy->worker.recorder, &record);
}

/* Moves the socket, and the input that is not consumed, to a connection of the sandbox. */
static void admit(struct pending_client *client, struct proxy_sandbox *sandbox,
                  void (*start)(struct client_connection *connection))
{
    const struct flow_info flow = {
        .sandbox = sandbox, .client = client->address, .protocol = FLOW_TCP, .via_listener = true};
    struct client_connection *connection = connection_new(&flow, client->stream.watch.fd);

    if (!connection)
        return;
    watch_stop(&client->stream.watch);
    buffer_add(&connection->client.pending, buffer_slice(&client->input));
    start(connection);
}

static enum auth_step read_socks(struct pending_client *client)
{
    struct slice rest = buffer_slice(&client->input), user, password;
    struct proxy_sandbox *sandbox = NULL;
    bool offers_none = false, offers_password = false;
    const int status = client->awaits_password
                           ? socks_read_password(&rest, &user, &password)
                           : socks_read_methods(&rest, &offers_none, &offers_password);

    if (status < 0)
        return status == -EAGAIN ? AUTH_NEEDS_INPUT : AUTH_FINISHED;
    if (client->awaits_password)
        sandbox = proxy_auth_by_password(client->listener->proxy, user, password);
    else if (offers_none)
        sandbox = find_by_address(client);
    buffer_consume(&client->input, buffer_size(&client->input) - rest.size);

    if (offers_password) {
        client->awaits_password = true;
        return send_reply(client, SOCKS_USE_PASSWORD) == 0 ? AUTH_CONTINUE : AUTH_FINISHED;
    }
    if (!sandbox) {
        record_unknown_client(client, "socks");
        send_reply(client, client->awaits_password ? SOCKS_PASSWORD_BAD : SOCKS_NO_METHOD);
    } else if (send_reply(client, client->awaits_password ? SOCKS_PASSWORD_GOOD
                                                          : SOCKS_USE_NO_PASSWORD) == 0) {
        admit(client, sandbox, connection_start_socks);
    }
    return AUTH_FINISHED;
}

/* Many clients send their credentials only after a 407, and on the same connection. */
static enum auth_step send_challenge(struct pending_client *client, const struct http_head *request,
                                     size_t head_size)
{
    const bool stays_open = (request->keep_alive || slice_is(request->method, "CONNECT")) &&
                            !request->chunked && ++client->challenges < CHALLENGES_MAX;
    struct http_head response = {.status = 407,
                                 .phrase = SLICE("Postern needs a token (unknown_client)"),
                                 .has_length = true,
                                 .keep_alive = stays_open,
                                 .is_http10 = request->is_http10};
    char storage[512];
    struct buffer text = BUFFER_IN(storage);

    record_unknown_client(client, "http");
    http_field_add(&response.fields, "Proxy-Authenticate", SLICE(PROXY_AUTH_CHALLENGE));
    http_write_response(&response, &text);
    client->bytes_to_skip = head_size + request->length;
    client->scanned = 0;
    return send_reply(client, buffer_slice(&text)) == 0 && stays_open ? AUTH_CONTINUE
                                                                      : AUTH_FINISHED;
}

static enum auth_step read_http(struct pending_client *client)
{
    const size_t skipped = MIN(client->bytes_to_skip, buffer_size(&client->input));
    struct http_head request;

    buffer_consume(&client->input, skipped);
    client->bytes_to_skip -= skipped;

    const struct slice input = buffer_slice(&client->input);
    const int size = http_head_size(input, &client->scanned);
    if (size == -EAGAIN)
        return AUTH_NEEDS_INPUT;

    const bool is_valid =
        size > 0 && http_parse_request(slice_head(input, (size_t)size), &request) == 0;
    struct proxy_sandbox *sandbox =
        is_valid && request.proxy_credentials.data
            ? proxy_auth_by_header(client->listener->proxy, request.proxy_credentials)
            : find_by_address(client);
    if (sandbox)
        admit(client, sandbox, connection_start_http);
    else if (is_valid)
        return send_challenge(client, &request, (size_t)size);
    else
        send_reply(
            client,
            SLICE("HTTP/1.1 400 Bad Request\r\nContent-Length: 0\r\nConnection: close\r\n\r\n"));
    return AUTH_FINISHED;
}

static bool speaks_socks(const struct pending_client *client)
{
    return client->awaits_password ||
           (client->challenges == 0 && slice_starts_with(buffer_slice(&client->input), "\x05"));
}

static void on_ready(void *owner, unsigned ready)
{
    struct pending_client *client = owner;
    const ssize_t got = stream_read(&client->stream, &client->input, READ_SIZE);
    enum auth_step step = got > 0 ? AUTH_CONTINUE : AUTH_FINISHED;

    (void)ready;
    if (got == -EAGAIN)
        return;
    while (step == AUTH_CONTINUE)
        step = speaks_socks(client) ? read_socks(client) : read_http(client);
    if (step == AUTH_FINISHED)
        destroy(client);
}

static void on_accept(void *owner, int fd)
{
    struct proxy_listener *listener = owner;
    struct worker *worker = &listener->proxy->worker;
    struct pending_client *client = calloc(1, sizeof(*client));
    union socket_address peer = {0};

    if (!client || getpeername(fd, &peer.any, &(socklen_t){sizeof(peer)}) < 0 ||
        address_from_socket(&peer.any, &client->address) < 0) {
        free(client);
        fd_close(&fd);
        return;
    }
    if (listener->pending_count == PENDING_CLIENTS_MAX)
        destroy(CONTAINER_OF(list_first(&listener->pending), struct pending_client, link));
    client->listener = listener;
    client->input = BUFFER_UP_TO(HTTP_HEAD_MAX + READ_SIZE);
    list_append(&listener->pending, &client->link);
    listener->pending_count++;
    timer_init(&client->timeout, worker->loop, destroy, client);
    timer_start(&client->timeout, worker->settings->config.timeouts.sniff_ms);
    stream_open(&client->stream, worker->loop, fd, on_ready, client);
    stream_want(&client->stream, WATCH_READ);
    on_ready(client, WATCH_READ); /* the first bytes have often arrived already */
}

void proxy_listener_open(struct proxy_listener *listener, struct proxy *proxy, int fd)
{
    listener->proxy = proxy;
    acceptor_open(&listener->acceptor, proxy->worker.loop, fd, on_accept, listener);
}
