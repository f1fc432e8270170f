/* The TLS of the gateway's own ports, listen.api and listen.proxy, set up from PEM text. */
#pragma once

#include "lib/base/error.h"

/* Each member is a C string. `key` is empty for a port that has no TLS. */
struct server_pem {
    char chain[32 * KIB]; /* the server's certificate comes first */
    char key[32 * KIB];
    char client_ca[64 * KIB]; /* if not empty, each client needs a certificate from one of these */
};

struct ssl_ctx_st;

/*
 * Replaces `*context`, which may be NULL, with one for `pem`, or with NULL if that has no key. A
 * failure leaves it as it was. Open connections keep the context that they started with.
 */
MUST_CHECK int tls_server_load(const struct server_pem *pem, struct ssl_ctx_st **context,
                               struct error *error);

/* Fails if tls_server_load() would. */
MUST_CHECK int tls_server_check(const struct server_pem *pem, struct error *error);
