/* Any frames from a guest: each request would be one request in HTTP/1.1, and each is released. */
#include <event2/event.h>
#include <sys/socket.h>

#include "lib/base/file.h"
#include "lib/http2/server.h"
#include "tests/fuzz/fuzz.h"

struct service {
    struct http2_server server;
    size_t open_requests;
    bool has_ended;
};

static struct service service;

static void on_body(void *exchange, struct slice data)
{
    exchange_pause(exchange, !exchange_send(exchange, data));
}

static void on_body_end(void *exchange, const struct http_fields *trailers)
{
    exchange_finish(exchange, trailers);
}

static void on_drained(void *exchange)
{
    exchange_pause(exchange, false);
}

static void on_release(void *exchange)
{
    (void)exchange;
    service.open_requests--;
}

static void on_request(void *owner, struct exchange *exchange)
{
    static const struct responder echo = {on_body, on_body_end, on_drained, on_release};
    CLEANUP(buffer_free) struct buffer text = BUFFER_UP_TO(MIB);

    (void)owner;
    http_write_request(&exchange->request, &text);
    INVARIANT(http_head_size(buffer_slice(&text), &(size_t){0}) == (int)buffer_size(&text));
    INVARIANT(!(exchange->request.chunked && exchange->request.has_length));
    service.open_requests++;
    exchange_set_responder(exchange, &echo, exchange);
    exchange_respond(exchange, &(struct http_head){.status = 200});
}

static void on_bad_request(void *owner, struct exchange *exchange, int cause)
{
    (void)owner, (void)cause;
    exchange_reply(exchange, &(struct http_head){.status = 400}, SLICE("no"));
}

static void on_ended(void *owner, enum http_server_end ending)
{
    (void)ending;
    http2_server_stop(&service.server);
    stream_close(owner);
    service.has_ended = true;
}

static void fuzz_one(struct slice input)
{
    static const struct http_server_callbacks calls = {on_request, on_bad_request, on_ended};
    static struct event_base *loop;
    struct stream stream;
    int ends[2];

    loop = loop ? loop : loop_new();
    service = (struct service){0};
    INVARIANT(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0);
    stream_open(&stream, loop, ends[0], NULL, NULL);
    INVARIANT(http2_server_start(&service.server, &stream, SLICE(""), &calls, &stream) == 0);
    INVARIANT(fd_write_all(ends[1], SLICE(NGHTTP2_CLIENT_MAGIC "\0\0\0\4\0\0\0\0\0")) == 0);
    for (input = slice_head(input, 16 * KIB); input.size > 0 && !service.has_ended;
         input = slice_skip(input, 40)) {
        INVARIANT(fd_write_all(ends[1], slice_head(input, 40)) == 0);
        event_base_loop(loop, EVLOOP_NONBLOCK);
        while (recv(ends[1], (char[4 * KIB]){0}, 4 * KIB, 0) > 0)
            continue;
    }
    if (!service.has_ended)
        on_ended(&stream, HTTP_ENDED_CLOSE);
    fd_close(&ends[1]);
    INVARIANT(service.open_requests == 0);
}
