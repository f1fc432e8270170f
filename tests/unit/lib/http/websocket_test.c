#include "lib/http/websocket.h"

#include "tests/unit/unit.h"

static void collect(void *out, bool is_text, struct slice message)
{
    buffer_format(out, "%s %.*s;", is_text ? "text" : "binary", SLICE_ARGS(message));
}

/* The key and the frames are the examples in RFC 6455, sections 1.3 and 5.7. */
TEST(handshake_matches_rfc_6455)
{
    assert_string_equal(websocket_accept_token(SLICE("dGhlIHNhbXBsZSBub25jZQ==")).text,
                        "s3pPLMBiTxaQ9kYGzzhZRbK+xOo=");
}

TEST(server_accepts_split_masked_frames_and_rejects_unmasked_ones)
{
    const struct slice masked = SLICE("\x81\x85\x37\xfa\x21\x3d\x7f\x9f\x4d\x51\x58");
    CLEANUP(buffer_free) struct buffer received = BUFFER_UP_TO(KIB);
    CLEANUP(websocket_free) struct websocket server;

    assert_ok(websocket_open(&server, false, KIB, collect, &received));
    for (size_t i = 0; i < masked.size; i++)
        assert_ok(websocket_feed(&server, slice_head(slice_skip(masked, i), 1)));
    assert_int_equal(websocket_feed(&server, SLICE("\x81\x05Hello")), -EPIPE);
    assert_buffer(&received, "text Hello;");
}
