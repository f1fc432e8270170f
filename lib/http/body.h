/* Decodes and encodes the framing of HTTP/1.1 bodies (RFC 9112 sections 6 and 7). No I/O. */
#pragma once

#include "lib/http/head.h"

enum http_body_event {
    HTTP_BODY_NEED_INPUT, /* more input is needed */
    HTTP_BODY_DATA,
    HTTP_BODY_END,
};

/* The state of one body's decoder. */
struct http_body {
    enum {
        BODY_FIXED_LENGTH,
        BODY_UNTIL_CLOSE,
        BODY_CHUNK_SIZE,
        BODY_CHUNK_DATA,
        BODY_CHUNK_END,
        BODY_TRAILERS,
    } state;
    uint64_t remaining;
    size_t scanned;
    /* Set this to accept bare line feeds, and spaces around a chunk's size, from an origin. */
    bool is_lenient;
    bool needed_lenience;
};

struct http_body http_body_of_request(const struct http_head *request);
struct http_body http_body_of_response(const struct http_head *response,
                                       struct slice request_method);

/*
 * Consumes the next part of the body from `input`. Returns an enum http_body_event, or -EBADMSG.
 * `data` points into the input. At the end of the body, `data` is the trailer section for
 * http_parse_trailers(), or is empty.
 */
MUST_CHECK int http_body_next(struct http_body *body, struct slice *input, struct slice *data);

/* Whether the body has no framing, so that closing the connection ends it cleanly. */
static inline bool http_body_ends_at_close(const struct http_body *body)
{
    return body->state == BODY_UNTIL_CLOSE;
}

/* Writes nothing for empty data, because an empty chunk would end the body. */
void http_write_chunk(struct slice data, struct buffer *out);
/* `trailers` may be NULL. */
void http_write_last_chunk(const struct http_fields *trailers, struct buffer *out);
