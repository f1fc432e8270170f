/* One blocking HTTP request with libcurl, which has a time limit. */
#pragma once

#include "lib/base/buffer.h"
#include "lib/base/error.h"

/* Only `url` is required. */
struct fetch_request {
    const char *url, *method;
    const char *unix_socket;
    const char *ca_file, *token;
    const char *content_type, *body;
};

/*
 * Appends the response's body to `response`. Fails unless the status is 2xx: with -ENOENT for 404,
 * -EPROTO for another status, and -ENOTCONN if nothing listens.
 */
MUST_CHECK int fetch(const struct fetch_request *request, struct buffer *response,
                     struct error *error);
