/*
 * The head of an HTTP message, in a form that does not depend on the version, and the strict
 * HTTP/1.1 parser that makes one. Whatever two servers could read in two ways is refused, and what
 * passes is written out afresh, so an origin never sees the guest's own framing.
 */
#pragma once

#include "lib/base/buffer.h"

#define HTTP_HEAD_MAX (64 * KIB)

enum {
    HTTP_FIELDS_MAX = 128
};

struct http_field {
    struct slice name, value;
};

struct http_fields {
    size_t count;
    struct http_field items[HTTP_FIELDS_MAX];
};

/* Its slices point into the bytes that it was parsed from. */
struct http_head {
    /* Of a request. `target` is a path with its query, "*", or empty for CONNECT. */
    struct slice method, target;
    struct slice authority; /* from the target or Host, which agree; empty if HTTP/1.0 gave none */
    struct slice proxy_credentials; /* Proxy-Authorization, which is never passed on */
    /* Of a response. */
    unsigned status;
    struct slice phrase;

    struct http_fields fields; /* end to end only: those about the connection are below */
    bool has_length;           /* otherwise a body, if there is one, runs to its own end */
    uint64_t length;
    struct slice upgrade;  /* the protocol asked for or switched to */
    bool accepts_trailers; /* a request that says so */
    bool ends_stream;      /* an HTTP/2 response with no body, which gRPC tells from an empty one */

    /* How it came over HTTP/1. */
    bool chunked, keep_alive, is_old_version;
};

/*
 * The size of the head at the start of `input`. Fails with -EAGAIN until it is all there, with
 * -EMSGSIZE past the limit, and with -EBADMSG at a bare line feed. `scanned` starts at 0 and saves
 * reading the same bytes again.
 */
MUST_CHECK int http_head_size(struct slice input, size_t *scanned);

/* Each takes one whole head. Fails with -EBADMSG, or -EMSGSIZE for too many fields. */
MUST_CHECK int http_parse_request(struct slice text, struct http_head *head);
MUST_CHECK int http_parse_response(struct slice text, struct http_head *head);
MUST_CHECK int http_parse_trailers(struct slice text, struct http_fields *trailers);

enum http_guess {
    HTTP_GUESS_NO,
    HTTP_GUESS_MAYBE,
    HTTP_GUESS_YES,
};

/* Whether a stream of unknown protocol starts with an HTTP/1 request line. */
enum http_guess http_guess_request(struct slice input);

/* The first field of that name, with NULL for `data` if there is none. */
struct slice http_field_find(const struct http_fields *fields, const char *name);
void http_field_add(struct http_fields *fields, const char *name, struct slice value);

void http_field_remove(struct http_fields *fields, const char *name);

/* The target without its query. */
struct slice http_path(const struct http_head *request);

/* Empty for a rare status. */
const char *http_usual_phrase(unsigned status);

bool http_response_has_body(const struct http_head *response, struct slice request_method);

/* Each writes a whole head, with the framing that `chunked`, `length` and `keep_alive` ask for. */
void http_write_request(const struct http_head *request, struct buffer *out);
void http_write_response(const struct http_head *response, struct buffer *out);
void http_write_fields(const struct http_fields *fields, struct buffer *out);
