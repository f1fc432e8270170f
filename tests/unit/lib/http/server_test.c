#include "lib/http/server.h"

#include <sys/socket.h>

#include "lib/base/file.h"
#include "tests/unit/unit.h"

static void answer_at_once(void *order, struct exchange *exchange)
{
    buffer_add(order, exchange->request.target);
    exchange_reply(exchange, &(struct http_head){.status = 200}, SLICE("hello"));
}

TEST(pipelining_clients_are_served_in_turn)
{
    static const struct http_server_callbacks calls = {.request = answer_at_once};
    static const char *const requests[] = {
        "GET /a HTTP/1.1\r\nHost: x\r\n\r\nGET /b HTTP/1.1\r\nHost: x\r\n\r\n",
        "GET /1 HTTP/1.1\r\nHost: x\r\n\r\nGET /2 HTTP/1.1\r\nHost: x\r\n\r\n",
    };
    struct event_base *loop = loop_new();
    struct http_server servers[2];
    struct stream streams[2];
    int ends[2][2];
    char storage[16];
    struct buffer order = BUFFER_IN(storage);

    for (size_t i = 0; i < 2; i++) {
        assert_ok(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends[i]));
        stream_open(&streams[i], loop, ends[i][0], NULL, NULL);
        http_server_start(&servers[i], &streams[i], slice_of(requests[i]), &calls, &order);
    }
    event_base_loop(loop, EVLOOP_NONBLOCK);
    assert_string_equal(buffer_text(&order), "/a/1/b/2");
    for (size_t i = 0; i < 2; i++) {
        http_server_stop(&servers[i]);
        stream_close(&streams[i]);
        fd_close(&ends[i][1]);
    }
    event_base_free(loop);
}
