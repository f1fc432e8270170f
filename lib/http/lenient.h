/*
 * Reads an origin's HTTP/1.1 response as common clients do. Where the strict parser of head.h
 * refuses a head that has only one reading, this writes a clean copy and parses that. Requests
 * never come here. No I/O.
 *
 * It accepts bare line feeds, folded fields, spaces before a colon, repeated or listed framing
 * fields that agree, and a length beside chunked framing, which wins. It drops a line that is no
 * field, and turns a control character into a space.
 */
#pragma once

#include "lib/http/head.h"

/* Like http_head_size(), but a bare line feed also ends a line. */
MUST_CHECK int http_lenient_head_size(struct slice input, size_t *scanned);

/*
 * Each returns 0 for text that was clean, 1 after a repair, or a negative errno. A repaired head
 * points into `storage`, which the caller zeroes first and frees afterwards.
 */
MUST_CHECK int http_lenient_parse_response(struct slice text, struct http_head *head,
                                           struct buffer *storage);
MUST_CHECK int http_lenient_parse_trailers(struct slice text, struct http_fields *trailers,
                                           struct buffer *storage);
