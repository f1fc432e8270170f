#include "lib/net/proxy_protocol.h"

#include <errno.h>

#include "tests/unit/unit.h"

#define V2 "\r\n\r\n\0\r\nQUIT\n"
#define V4_ADDRESSES "\xc0\0\2\1\xc0\0\2\2\x9c\x40\x0c\x38"
#define V6_ADDRESS(last) "\x20\1\x0d\xb8\0\0\0\0\0\0\0\0\0\0\0" last

static void describe(struct slice input, struct buffer *out)
{
    struct proxy_header header;
    const int status = proxy_header_read(&input, &header);

    if (status < 0)
        buffer_add_text(out, status == -EAGAIN ? "incomplete" : "invalid");
    else
        buffer_format(out, "%s [%.*s]",
                      header.has_source ? address_format(&header.source).text : "none",
                      SLICE_ARGS(input));
}

TEST(a_text_header_gives_its_source)
{
    static const struct example examples[] = {
        {"PROXY TCP4 192.0.2.1 192.0.2.2 40000 3128\r\nGET", "192.0.2.1 [GET]"},
        {"PROXY TCP6 2001:db8::1 ::1 0 65535\r\n", "2001:db8::1 []"},
        {"PROXY TCP6 ::ffff:192.0.2.1 ::ffff:192.0.2.2 1 2\r\n", "192.0.2.1 []"},
        {"PROXY UNKNOWN\r\nGET", "none [GET]"},
        {"PROXY UNKNOWN 192.0.2.1 anything\r\n", "none []"},
        {"PRO", "incomplete"},
        {"PROXY TCP4 192.0.2.1 192.0.2.2 40000 3128\r", "incomplete"},
        {"PROXY TCP4 192.0.2.1 192.0.2.2 40000 3128\n", "invalid"},
        {"PROXY TCP4 2001:db8::1 ::1 1 2\r\n", "invalid"},
        {"PROXY TCP6 192.0.2.1 192.0.2.2 1 2\r\n", "invalid"},
        {"PROXY TCP4 192.0.2.01 192.0.2.2 1 2\r\n", "invalid"},
        {"PROXY TCP4 192.0.2.1  192.0.2.2 1 2\r\n", "invalid"},
        {"PROXY TCP4 192.0.2.1 192.0.2.2 1 65536\r\n", "invalid"},
        {"PROXY TCP4 192.0.2.1 192.0.2.2 1\r\n", "invalid"},
        {"PROPFIND / HTTP/1.1\r\n", "invalid"},
    };

    assert_examples(describe, examples);
}

TEST(a_binary_header_gives_its_source)
{
    const struct {
        struct slice input;
        const char *expected;
    } examples[] = {
        {SLICE(V2 "\x21\x11\0\x0c" V4_ADDRESSES "GET"), "192.0.2.1 [GET]"},
        {SLICE(V2 "\x21\x11\0\x10" V4_ADDRESSES "\4\0\1xGET"), "192.0.2.1 [GET]"},
        {SLICE(V2 "\x21\x21\0\x24" V6_ADDRESS("\1") V6_ADDRESS("\2") "\0\1\0\2"), "2001:db8::1 []"},
        {SLICE(V2 "\x20\x11\0\x0c" V4_ADDRESSES "GET"), "none [GET]"}, /* LOCAL */
        {SLICE(V2 "\x21\x12\0\x0c" V4_ADDRESSES), "none []"},          /* UDP */
        {SLICE(V2 "\x21\x11\0\x0d" V4_ADDRESSES), "incomplete"},
        {SLICE(V2 "\x21\x21\0\x0c" V4_ADDRESSES), "invalid"},
        {SLICE(V2 "\x22\x11\0\x0c" V4_ADDRESSES), "invalid"},
        {SLICE(V2 "\x31\x11\0\x0c" V4_ADDRESSES), "invalid"},
        {SLICE(V2 "\x21\x41\0\x0c" V4_ADDRESSES), "invalid"},
        {SLICE(V2 "\x21\x11\xff\xff"), "invalid"},
    };

    for (size_t i = 0; i < ARRAY_SIZE(examples); i++) {
        char storage[64];
        struct buffer out = BUFFER_IN(storage);

        describe(examples[i].input, &out);
        assert_string_equal(buffer_text(&out), examples[i].expected);
    }
}
