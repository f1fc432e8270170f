#include <sys/socket.h>

#include "lib/base/file.h"
#include "microvm/keeper/backends/firecracker_api.h"
#include "tests/unit/unit.h"

static void describe(struct slice response, struct buffer *out)
{
    struct error error;
    int ends[2];

    assert_ok(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
    assert_ok(fd_write_all(ends[1], response));
    shutdown(ends[1], SHUT_WR);

    const int status = firecracker_api_call(ends[0], "PUT", "/vm", json_object(), &error);
    buffer_add_text(out, status == 0 ? "ok" : error.text);
    fd_close(&ends[0]);
    fd_close(&ends[1]);
}

TEST(responses_are_read_by_their_framing)
{
    static const struct example examples[] = {
        {"HTTP/1.1 204 \r\nConnection: keep-alive\r\n\r\n", "ok"},
        {"HTTP/1.1 200 \r\n\r\n", "ok"},
        {"HTTP/1.1 400 \r\nContent-Length: 3\r\n\r\nbad", "Firecracker refused PUT /vm: bad"},
        {"HTTP/1.1 400 \r\nContent-Length: 9\r\n\r\nbad",
         "Firecracker did not answer PUT /vm: Broken pipe"},
    };
    assert_examples(describe, examples);
}
