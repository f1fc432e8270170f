#include "lib/http/head.h"

#include "lib/http/body.h"
#include "tests/unit/unit.h"

#define POST "POST / HTTP/1.1\r\nHost: a\r\n"

static void describe_request(struct slice input, struct buffer *out)
{
    struct http_head head;
    size_t scanned = 0;

    if (http_head_size(input, &scanned) != (int)input.size || http_parse_request(input, &head) < 0)
        buffer_add_text(out, "refused");
    else
        http_write_request(&head, out);
}

static void describe_chunks(struct slice input, struct buffer *out)
{
    struct http_body body = {.state = BODY_CHUNK_SIZE};
    struct slice data;
    int piece;

    while ((piece = http_body_next(&body, &input, &data)) == HTTP_BODY_DATA)
        buffer_add(out, data);
    buffer_add_text(out, piece < 0 ? "refused" : piece == HTTP_BODY_END ? "." : "...");
}

TEST(request_is_reserialized_without_hop_by_hop_fields)
{
    static const struct example examples[] = {
        {"GET http://a/x?y HTTP/1.1\r\nhost:a\r\nProxy-Authorization: x\r\nA:  b \r\n\r\n",
         "GET /x?y HTTP/1.1\r\nHost: a\r\nA: b\r\n\r\n"},
        {POST "Connection: a, Content-Length\r\nA: b\r\nContent-Length: 003\r\n\r\n",
         POST "Content-Length: 3\r\n\r\n"},
        {POST "transfer-encoding: Chunked\r\n\r\n", POST "Transfer-Encoding: chunked\r\n\r\n"},
    };
    assert_examples(describe_request, examples);
}

TEST(ambiguous_requests_are_rejected)
{
    static const struct example examples[] = {
        {POST "Content-Length: 1\r\nContent-Length: 2\r\n\r\n", "refused"},
        {POST "Content-Length: 1, 1\r\n\r\n", "refused"},
        {POST "Content-Length: 0x1\r\n\r\n", "refused"},
        {POST "Content-Length: 18446744073709551617\r\n\r\n", "refused"},
        {POST "Content-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n", "refused"},
        {POST "Transfer-Encoding: chunked\r\nTransfer-Encoding: chunked\r\n\r\n", "refused"},
        {POST "Transfer-Encoding: gzip, chunked\r\n\r\n", "refused"},
        {POST "A: b\rHost: b\r\n\r\n", "refused"},
        {POST ": b\r\n\r\n", "refused"},
        {"POST / HTTP/1.0\r\nTransfer-Encoding: chunked\r\n\r\n", "refused"},
        {"GET / HTTP/1.1\r\n\r\n", "refused"},
        {"GET  / HTTP/1.1\r\nHost: a\r\n\r\n", "refused"},
        {"GET / HTTP/1.1\nHost: a\n\n", "refused"},
        {"GET http://b/ HTTP/1.1\r\nHost: a\r\n\r\n", "refused"},
    };
    assert_examples(describe_request, examples);
}

TEST(chunked_bodies_are_decoded_strictly)
{
    static const struct example examples[] = {
        {"1;a=b\r\nx\r\nA\r\n0123456789\r\n0\r\n\r\n", "x0123456789."},
        {"3\r\nab", "ab..."},
        {"1\nx\r\n0\r\n\r\n", "refused"},
        {"1\r\nxy\r\n0\r\n\r\n", "xrefused"},
        {"-1\r\n", "refused"},
        {"10000000000000001\r\nx", "refused"},
    };
    assert_examples(describe_chunks, examples);
}
