/* Reads an HTTP/1.1 response outside an event loop, for the CLI and for Firecracker's API. */
#pragma once

#include "lib/http/body.h"

struct http_blocking_source {
    int fd;
    uint64_t deadline_ms; /* on the monotonic clock; 0 to wait for as long as it takes */
    struct buffer *input; /* the bytes that have been read and not parsed yet */
};

/*
 * Reads the head of the response to `method`, sets up `framing` for its body, and returns the HTTP
 * status. Both functions fail with -ETIMEDOUT, or with -EPIPE if the peer has closed the
 * connection.
 */
MUST_CHECK int http_blocking_read_head(const struct http_blocking_source *source,
                                       const char *method, struct http_body *framing);

/*
 * Takes one step through the body, with at most one read, and appends any data to `body`. Returns 1
 * at the end of the body, and 0 before it.
 */
MUST_CHECK int http_blocking_read_body(const struct http_blocking_source *source,
                                       struct http_body *framing, struct buffer *body);
