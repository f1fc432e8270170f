/* Tests a server that responds before the client's caller has finished the request. */
#include "lib/http/client.h"

#include <sys/socket.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "tests/unit/unit.h"

struct client_fixture {
    struct event_base *loop;
    struct stream stream;
    struct http_client *client;
    struct http_client_request client_request;
    int server;
    unsigned status;
};

static void on_head(struct http_client_request *client_request, struct http_head *response)
{
    CONTAINER_OF(client_request, struct client_fixture, client_request)->status = response->status;
}

static void on_end(struct http_client_request *client_request, struct http_fields *trailers)
{
    (void)client_request;
    assert_null(trailers);
}

static void on_failure(struct http_client_request *client_request, int cause)
{
    (void)client_request;
    fail_msg("the fetch failed: %s", strerror(-cause));
}

static void on_ended(void *fixture, int cause)
{
    assert_int_equal(cause, 0);
    stream_want(&((struct client_fixture *)fixture)->stream, 0);
}

static void run_loop(const struct client_fixture *fixture)
{
    event_base_loop(fixture->loop, EVLOOP_NONBLOCK);
}

static void start_fixture(struct client_fixture *fixture, struct http_head request,
                          const char *body, const char *response)
{
    static const struct http_response_callbacks calls = {
        .head = on_head, .end = on_end, .fail = on_failure};
    char received[256];
    int ends[2];

    assert_ok(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends));
    *fixture = (struct client_fixture){
        .loop = loop_new(), .client_request.callbacks = &calls, .server = ends[1]};
    stream_open(&fixture->stream, fixture->loop, ends[0], NULL, NULL);
    fixture->client = http1_client_new(&fixture->stream, on_ended, fixture);
    request.method = SLICE("GET");
    request.target = SLICE("/");
    request.authority = SLICE("ok.test");
    assert_ok(http_client_request_start(&fixture->client_request, fixture->client, &request));
    http_client_request_send(&fixture->client_request, slice_of(body));
    run_loop(fixture);
    assert_true(read(fixture->server, received, sizeof(received)) > 0);
    assert_ok(fd_write_all(fixture->server, slice_of(response)));
    run_loop(fixture);
}

static void free_fixture(struct client_fixture *fixture)
{
    http_client_destroy(fixture->client);
    stream_close(&fixture->stream);
    fd_close(&fixture->server);
    event_base_free(fixture->loop);
}

static bool is_kept_after(struct http_head request, const char *body)
{
    struct client_fixture fixture;

    start_fixture(&fixture, request, body, "HTTP/1.1 204 No Content\r\n\r\n");
    assert_int_equal(fixture.status, 204);

    const bool is_kept = http_client_can_start_request(fixture.client);
    free_fixture(&fixture);
    return is_kept;
}

TEST(connection_is_reused_only_if_the_whole_request_was_sent)
{
    assert_true(is_kept_after((struct http_head){0}, ""));
    assert_true(is_kept_after((struct http_head){.has_length = true, .length = 2}, "ab"));
    assert_false(is_kept_after((struct http_head){.has_length = true, .length = 3}, "ab"));
    assert_false(is_kept_after((struct http_head){.chunked = true}, "ab"));
}

TEST(finishing_an_upgrade_request_does_not_close_the_new_protocol)
{
    struct client_fixture fixture;
    char byte;

    start_fixture(&fixture, (struct http_head){.upgrade = SLICE("websocket")}, "",
                  "HTTP/1.1 101 Switching\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n");
    assert_int_equal(fixture.status, 101);
    http_client_request_finish(&fixture.client_request, NULL);
    run_loop(&fixture);
    assert_int_equal(read(fixture.server, &byte, 1), -1);
    http_client_request_finish(&fixture.client_request, NULL);
    run_loop(&fixture);
    assert_int_equal(read(fixture.server, &byte, 1), 0);
    free_fixture(&fixture);
}
