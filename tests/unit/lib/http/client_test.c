/* A server that answers before the client has been told that the request is over. */
#include "lib/http/client.h"

#include <sys/socket.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "tests/unit/unit.h"

struct talk {
    struct event_base *loop;
    struct stream stream;
    struct http_client *client;
    struct fetch fetch;
    int server;
    unsigned status;
};

static void on_head(struct fetch *fetch, struct http_head *response)
{
    CONTAINER_OF(fetch, struct talk, fetch)->status = response->status;
}

static void on_end(struct fetch *fetch, struct http_fields *trailers)
{
    (void)fetch;
    assert_null(trailers);
}

static void on_failure(struct fetch *fetch, int cause)
{
    (void)fetch;
    fail_msg("the fetch failed: %s", strerror(-cause));
}

static void on_ended(void *talk, int cause)
{
    assert_int_equal(cause, 0);
    stream_want(&((struct talk *)talk)->stream, 0);
}

static void settle(const struct talk *talk)
{
    event_base_loop(talk->loop, EVLOOP_NONBLOCK);
}

static void begin(struct talk *talk, struct http_head request, const char *body, const char *answer)
{
    static const struct fetch_calls calls = {.head = on_head, .end = on_end, .fail = on_failure};
    char heard[256];
    int ends[2];

    assert_ok(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends));
    *talk = (struct talk){.loop = loop_new(), .fetch.calls = &calls, .server = ends[1]};
    stream_open(&talk->stream, talk->loop, ends[0], NULL, NULL);
    talk->client = http1_client_new(&talk->stream, on_ended, talk);
    request.method = SLICE("GET");
    request.target = SLICE("/");
    request.authority = SLICE("ok.test");
    assert_ok(fetch_start(&talk->fetch, talk->client, &request));
    fetch_send(&talk->fetch, slice_of(body));
    settle(talk);
    assert_true(read(talk->server, heard, sizeof(heard)) > 0);
    assert_ok(fd_write_all(talk->server, slice_of(answer)));
    settle(talk);
}

static void end(struct talk *talk)
{
    http_client_destroy(talk->client);
    stream_close(&talk->stream);
    fd_close(&talk->server);
    event_base_free(talk->loop);
}

static bool is_kept_after(struct http_head request, const char *body)
{
    struct talk talk;

    begin(&talk, request, body, "HTTP/1.1 204 No Content\r\n\r\n");
    assert_int_equal(talk.status, 204);

    const bool is_kept = http_client_has_room(talk.client);
    end(&talk);
    return is_kept;
}

TEST(a_connection_is_kept_only_if_the_whole_request_went_out)
{
    assert_true(is_kept_after((struct http_head){0}, ""));
    assert_true(is_kept_after((struct http_head){.has_length = true, .length = 2}, "ab"));
    assert_false(is_kept_after((struct http_head){.has_length = true, .length = 3}, "ab"));
    assert_false(is_kept_after((struct http_head){.chunked = true}, "ab"));
}

TEST(the_end_of_an_upgrade_request_does_not_end_the_new_protocol)
{
    struct talk talk;
    char byte;

    begin(&talk, (struct http_head){.upgrade = SLICE("websocket")}, "",
          "HTTP/1.1 101 Switching\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n");
    assert_int_equal(talk.status, 101);
    fetch_finish(&talk.fetch, NULL);
    settle(&talk);
    assert_int_equal(read(talk.server, &byte, 1), -1);
    fetch_finish(&talk.fetch, NULL);
    settle(&talk);
    assert_int_equal(read(talk.server, &byte, 1), 0);
    end(&talk);
}
