#include "lib/policy/override.h"

#include "lib/base/text.h"
#include "tests/unit/unit.h"

static void describe_head(struct slice target, struct slice fields, struct buffer *out)
{
    char text[1024];
    struct http_head head;

    TEXT_FORMAT(text, "POST %.*s HTTP/1.1\r\nHost: a.test\r\n%.*s\r\n", SLICE_ARGS(target),
                SLICE_ARGS(fields));
    assert_ok(http_parse_request(slice_of(text), &head));
    buffer_add_text(out, override_in_head(&head) ? "found" : "none");
}

static void describe_target(struct slice input, struct buffer *out)
{
    describe_head(input, SLICE(""), out);
}

static void describe_field(struct slice input, struct buffer *out)
{
    describe_head(SLICE("/"), input, out);
}

TEST(override_in_the_query_is_found_in_every_spelling)
{
    static const struct example examples[] = {
        {"/x?_method=DELETE", "found"},
        {"/x?%5Fmethod=DELETE", "found"},
        {"/x?a=1&%5f%6D%65thod=DELETE", "found"},
        {"/x?a=1;_METHOD=DELETE", "found"},
        {"/x?%255Fmethod=DELETE", "found"},
        {"/x?%u005Fmethod=DELETE", "found"},
        {"/x?.method=DELETE", "found"},
        {"/x?+%20_method=DELETE", "found"},
        {"/x?_method%00x=DELETE", "found"},
        {"/x?_method[]=DELETE", "found"},
        {"/x?$httpMethod=DELETE", "found"},
        {"/x?X-HTTP-Method-Override=DELETE", "found"},
        {"/x?method=search", "none"},
        {"/x?payment_method=card", "none"},
        {"/x?q=_method", "none"},
        {"/_method?a=1", "none"},
    };
    assert_examples(describe_target, examples);
}

TEST(override_in_a_field_is_found_in_every_spelling)
{
    static const struct example examples[] = {
        {"X-HTTP-Method-Override: DELETE\r\n", "found"},
        {"x_http_method_override: DELETE\r\n", "found"},
        {"X-Original-URL: /admin\r\n", "found"},
        {"X-Request-Method-Id: 7\r\n", "none"},
    };
    assert_examples(describe_field, examples);
}

/* The input is a digit for the format, and the body. The result must not depend on the pieces. */
static void describe_body(struct slice input, struct buffer *out)
{
    const enum override_body_format format = (enum override_body_format)(input.data[0] - '0');
    const struct slice body = slice_skip(input, 1);
    const bool found = override_scan(&(struct override_scanner){.format = format}, body, true);

    for (size_t cut = 0; cut < body.size; cut++) {
        struct override_scanner scanner = {.format = format};
        assert_int_equal(override_scan(&scanner, slice_head(body, cut), false) ||
                             override_scan(&scanner, slice_skip(body, cut), true),
                         found);
    }
    buffer_add_text(out, found ? "found" : "none");
}

#define FORM "1"
#define MULTIPART "2"
#define JSON "3"

TEST(override_in_a_body_is_found_however_the_body_is_cut)
{
    static const struct example examples[] = {
        {FORM "a=1&_method=DELETE", "found"},
        {FORM "%5Fmethod=DELETE", "found"},
        {FORM "a=_method&method=card", "none"},
        {MULTIPART "--b\r\nContent-Disposition: form-data; name=\"_method\"\r\n\r\nDELETE",
         "found"},
        {MULTIPART "--b\r\nContent-Disposition: form-data;\r\n name=_method\r\n\r\nDELETE",
         "found"},
        {MULTIPART "--b\r\nContent-Disposition: form-data; name=\"a\"\r\n\r\n_method", "none"},
        {JSON "{\"a\": [1], \"_method\" : \"DELETE\"}", "found"},
        {JSON "{\"\\u005fmethod\": \"DELETE\"}", "found"},
        {JSON "{\"jsonrpc\": \"2.0\", \"method\": \"tools/list\"}", "none"},
        {JSON "{\"a\": {\"_method\": 1}, \"b\": \"\\\"_method\\\":\"}", "none"},
    };
    assert_examples(describe_body, examples);
}
