#include "lib/http/lenient.h"

#include "tests/unit/unit.h"

#define OK "HTTP/1.1 200 OK\r\n"

/* Writes "clean" or "repaired" and the head as it would be passed on, or else "refused". */
static void describe(struct slice input, struct buffer *out)
{
    CLEANUP(buffer_free) struct buffer storage = {0};
    struct http_head head;
    size_t scanned = 0;

    assert_int_equal(http_lenient_head_size(input, &scanned), input.size);

    const int status = http_lenient_parse_response(input, &head, &storage);
    if (status < 0) {
        buffer_add_text(out, "refused");
        return;
    }
    buffer_add_text(out, status == 0 ? "clean" : "repaired");
    buffer_format(out, " %u", head.status);
    if (head.chunked)
        buffer_add_text(out, " chunked");
    if (head.has_length)
        buffer_format(out, " length=%zu", (size_t)head.length);
    for (size_t i = 0; i < head.fields.count; i++)
        buffer_format(out, " %.*s=%.*s", SLICE_ARGS(head.fields.items[i].name),
                      SLICE_ARGS(head.fields.items[i].value));
}

TEST(head_with_one_reading_is_repaired)
{
    static const struct example examples[] = {
        {OK "A: b\r\n\r\n", "clean 200 A=b"},
        {"HTTP/1.1 200 OK\nA: b\n\n", "repaired 200 A=b"},
        {OK "A: b\r\n  c\r\n\td\r\nE: f\r\n\r\n", "repaired 200 A=b c d E=f"},
        {OK "A : b\r\n\r\n", "repaired 200 A=b"},
        {OK "no colon\r\nA: b\r\n\r\n", "repaired 200 A=b"},
        {OK "A: b\x01"
            "c\r\n\r\n",
         "repaired 200 A=b c"},
        {OK "Transfer-Encoding: chunked\r\nTransfer-Encoding: chunked\r\n\r\n",
         "repaired 200 chunked"},
        {OK "Content-Length: 5\r\nTransfer-Encoding: chunked\r\n\r\n", "repaired 200 chunked"},
        {OK "Content-Length: 5, 5\r\n\r\n", "repaired 200 length=5"},
        {OK "Transfer-Encoding: identity\r\nContent-Length: 5\r\n\r\n", "repaired 200 length=5"},
    };
    assert_examples(describe, examples);
}

TEST(head_that_clients_read_differently_is_refused)
{
    static const struct example examples[] = {
        {OK "Content-Length: 5\r\nContent-Length: 6\r\n\r\n", "refused"},
        {OK "Content-Length: 5, 6\r\n\r\n", "refused"},
        {OK "Content-Length: -5\r\n\r\n", "refused"},
        {OK "Content-Length : 5\r\n\r\n", "refused"},
        {OK "Transfer-Encoding : chunked\r\n\r\n", "refused"},
        {OK "Transfer-Encoding: gzip, chunked\r\n\r\n", "refused"},
        {"ICY 200 OK\r\n\r\n", "refused"},
    };
    assert_examples(describe, examples);
}
