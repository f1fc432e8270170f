/*
 * The TLS client that proxyd uses towards the origins of inspected flows. It always verifies the
 * origin's certificate, for the name that the policy allowed.
 */
#pragma once

#include <openssl/ssl.h>

#include "lib/base/buffer.h"
#include "lib/base/table.h"
#include "lib/net/authority.h"

struct origin_tls {
    struct buffer roots;
    const struct hostname *cluster_domain; /* borrowed from the settings */
    SSL_CTX *context;                      /* created on first use */
    struct table sessions;                 /* the newest of each origin, for resumption */
};

/* What one session needs after its handshake, when tickets arrive. */
struct origin_tls_state {
    uint16_t port;
    bool asked_for_certificate; /* the origin asked for a client certificate, and got none */
};

/*
 * Returns a session that is ready for its handshake, or NULL if there is no memory. `state` must
 * outlive the session. `protocols` is an ALPN list, and may be empty.
 */
SSL *origin_tls_new_session(struct origin_tls *origin_tls, const struct authority *target,
                            struct origin_tls_state *state, struct slice protocols);
