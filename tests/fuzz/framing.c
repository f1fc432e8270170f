/*
 * HTTP/1.1 beside llhttp, Node's parser. Where ours accepts a message, llhttp finds the same body
 * and the same end, or refuses it. What is passed on, it also accepts.
 */
#include <llhttp.h>

#include "lib/http/body.h"
#include "tests/fuzz/fuzz.h"

struct framing {
    struct buffer body;
    bool is_whole;
};

static int on_body(llhttp_t *parser, const char *data, size_t size)
{
    buffer_add(&((struct framing *)parser->data)->body, (struct slice){data, size});
    return HPE_OK;
}

/* llhttp leaves this to its user, and 1 says that there is no body. */
static int on_head(llhttp_t *parser)
{
    return parser->status_code / 100 == 1 || parser->status_code == 204 ||
           parser->status_code == 304;
}

static int on_end(llhttp_t *parser)
{
    ((struct framing *)parser->data)->is_whole = true;
    return HPE_PAUSED;
}

/* llhttp takes only the methods that it knows, and is stricter about a target's characters. */
static bool refuses_for_its_own_reasons(llhttp_errno_t code)
{
    return code == HPE_INVALID_METHOD || code == HPE_INVALID_URL || code == HPE_INVALID_CONSTANT;
}

static void compare(struct slice message, bool is_request, bool is_passed_on, struct slice body)
{
    static const llhttp_settings_t settings = {
        .on_headers_complete = on_head, .on_body = on_body, .on_message_complete = on_end};
    struct framing theirs = {BUFFER_UP_TO(MIB), false};
    llhttp_t parser;

    llhttp_init(&parser, is_request ? HTTP_REQUEST : HTTP_RESPONSE, &settings);
    parser.data = &theirs;

    llhttp_errno_t code = llhttp_execute(&parser, message.data, message.size);
    if (code == HPE_OK || code == HPE_PAUSED ||
        (is_passed_on && !refuses_for_its_own_reasons(code))) {
        INVARIANT(theirs.is_whole && llhttp_get_error_pos(&parser) == message.data + message.size);
        INVARIANT(slice_equal(buffer_slice(&theirs.body), body));
    }
    buffer_free(&theirs.body);
}

static bool unframe(struct http_body framing, struct slice *input, struct buffer *body,
                    struct http_fields *trailers)
{
    struct slice data;
    int piece;

    while ((piece = http_body_next(&framing, input, &data)) == HTTP_BODY_DATA)
        buffer_add(body, data);
    trailers->count = 0;
    return piece == HTTP_BODY_END && (data.size == 0 || http_parse_trailers(data, trailers) == 0);
}

static void write_again(const struct http_head *head, struct slice body,
                        const struct http_fields *trailers, struct buffer *out)
{
    (head->status ? http_write_response : http_write_request)(head, out);
    if (head->status && !http_response_has_body(head, SLICE("GET")))
        return;
    if (!head->chunked) {
        buffer_add(out, body);
        return;
    }
    http_write_chunk(body, out);
    http_write_last_chunk(trailers, out);
}

static void fuzz_one(struct slice input)
{
    CLEANUP(buffer_free) struct buffer body = BUFFER_UP_TO(MIB), again = BUFFER_UP_TO(4 * MIB);
    const bool is_request = !slice_starts_with(input, "HTTP/");
    const int size = http_head_size(input, &(size_t){0});
    const struct slice text = slice_head(input, (size_t)MAX(size, 0));
    struct slice rest = slice_skip(input, text.size);
    struct http_fields trailers;
    struct http_head head;

    if (size <= 0 || (is_request ? http_parse_request : http_parse_response)(text, &head) < 0 ||
        !unframe(is_request ? http_body_of_request(&head)
                            : http_body_of_response(&head, SLICE("GET")),
                 &rest, &body, &trailers))
        return;
    compare(slice_head(input, input.size - rest.size), is_request, false, buffer_slice(&body));
    if (slice_is(head.method, "CONNECT"))
        return;
    write_again(&head, buffer_slice(&body), &trailers, &again);
    compare(buffer_slice(&again), is_request, true, buffer_slice(&body));
}
