/* A small HTTP server on libevent's, for the metrics and the admission webhook. */
#pragma once

#include <openssl/ssl.h>

#include "lib/base/buffer.h"
#include "lib/base/error.h"

struct small_server {
    const char *address, *port; /* with no address, it listens on all of them */
    SSL_CTX *tls;               /* NULL for plain HTTP */
    size_t body_size_max;
    const char *content_type; /* of a response with status 200 */
    /* Writes the response's body, and returns its status. */
    int (*answer)(void *owner, struct slice path, struct slice body, struct buffer *response);
    void *owner;
};

/* Serves until SIGTERM. Another process of the same user may listen on the same port. */
MUST_CHECK int small_server_run(struct small_server *server, struct error *error);
