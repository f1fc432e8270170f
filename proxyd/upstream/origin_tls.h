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
    SSL_CTX *context;      /* created on first use */
    struct table sessions; /* the newest of each origin, for resumption */
};

/*
 * Returns a session that is ready for its handshake, or NULL if there is no memory. `port` points
 * at a copy of the target's port that outlives the session, because tickets arrive after the
 * handshake.
 */
SSL *origin_tls_new_session(struct origin_tls *origin_tls, const struct authority *target,
                            const uint16_t *port, bool offers_http2);
