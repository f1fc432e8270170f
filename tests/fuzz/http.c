/* HTTP/1.1: what is passed on reads back as the same message, however the input was cut. */
#include <errno.h>

#include "lib/http/body.h"
#include "lib/http/lenient.h"
#include "lib/http/range.h"
#include "proxyd/sniff/resemblance.h"
#include "tests/fuzz/fuzz.h"

/* Feeds `step` more bytes whenever it asks. Returns the last piece, or the failure. */
static int unframe(struct http_body body, struct slice input, size_t step, struct buffer *out)
{
    for (size_t given = 0;;) {
        struct slice offered = slice_head(input, given), rest = offered, data;
        int piece = http_body_next(&body, &rest, &data);

        input = slice_skip(input, offered.size - rest.size);
        given = rest.size;
        if (piece == HTTP_BODY_DATA)
            buffer_add(out, data);
        else if (piece == HTTP_BODY_END && data.size > 0)
            return http_parse_trailers(data, &(struct http_fields){0}) < 0 ? -EBADMSG : piece;
        else if (piece != HTTP_BODY_NEED_INPUT || given == input.size)
            return piece;
        else
            given += step;
    }
}

static void check_body(struct http_body body, struct slice input)
{
    CLEANUP(buffer_free) struct buffer whole = BUFFER_UP_TO(MIB), trickled = BUFFER_UP_TO(MIB);

    INVARIANT(unframe(body, input, input.size, &whole) == unframe(body, input, 1, &trickled));
    INVARIANT(slice_equal(buffer_slice(&whole), buffer_slice(&trickled)));
}

static void check_same(const struct http_head *a, const struct http_head *b)
{
    INVARIANT(slice_equal(a->method, b->method) && a->status == b->status);
    INVARIANT(a->chunked == b->chunked && a->has_length == b->has_length && a->length == b->length);
    INVARIANT(!(a->chunked && a->has_length) && a->fields.count == b->fields.count);
}

static void check_request(struct slice text, struct slice rest)
{
    CLEANUP(buffer_free) struct buffer written = BUFFER_UP_TO(MIB);
    struct http_head head, again;
    struct http_range range;

    if (http_parse_request(text, &head) < 0)
        return;
    check_body(http_body_of_request(&head), rest);
    if (http_range_parse(http_field_find(&head.fields, "Range"), 1000, &range) == 0)
        INVARIANT(range.start < range.end && range.end <= 1000);
    if (head.authority.size == 0 || slice_is(head.method, "CONNECT") ||
        head.fields.count + 5 > HTTP_REQUEST_FIELDS_MAX)
        return;
    http_write_request(&head, &written);
    INVARIANT(http_parse_request(buffer_slice(&written), &again) == 0);
    INVARIANT(slice_equal(head.authority, again.authority));
    check_same(&head, &again);
}

static void check_response(struct slice text, struct slice rest)
{
    CLEANUP(buffer_free) struct buffer written = BUFFER_UP_TO(MIB);
    struct http_head head, again;

    if (http_parse_response(text, &head) < 0 || head.fields.count + 4 > HTTP_FIELDS_MAX)
        return;
    check_body(http_body_of_response(&head, SLICE("GET")), rest);
    http_write_response(&head, &written);
    INVARIANT(http_parse_response(buffer_slice(&written), &again) == 0);
    check_same(&head, &again);
}

/* Whatever the lenient parser accepts must come out in a form that the strict one reads alike. */
static void check_lenient_response(struct slice input)
{
    CLEANUP(buffer_free) struct buffer storage = {0}, written = BUFFER_UP_TO(MIB);
    const int size = http_lenient_head_size(input, &(size_t){0});
    struct http_head head, again;

    if (size <= 0 ||
        http_lenient_parse_response(slice_head(input, (size_t)size), &head, &storage) < 0 ||
        head.fields.count + 4 > HTTP_FIELDS_MAX)
        return;
    http_write_response(&head, &written);
    INVARIANT(http_parse_response(buffer_slice(&written), &again) == 0);
    check_same(&head, &again);
}

static void fuzz_one(struct slice input)
{
    size_t scanned = 0;
    int size = http_head_size(input, &scanned);

    check_lenient_response(input);
    if (size <= 0)
        return;

    struct slice text = slice_head(input, (size_t)size);
    /* Or a request that an origin understands could pass as another protocol, with any Host. */
    INVARIANT(resemblance_to_http(input) == RESEMBLANCE_FOUND ||
              http_parse_request(text, &(struct http_head){0}) < 0);
    check_request(text, slice_skip(input, text.size));
    check_response(text, slice_skip(input, text.size));
}
