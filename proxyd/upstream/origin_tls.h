/* The origin's side of TLS that is opened. Its certificate is always verified, for the name that
 * was judged. */
#pragma once

#include <openssl/ssl.h>

#include "lib/base/buffer.h"
#include "lib/base/table.h"
#include "lib/net/authority.h"

struct verifier {
    struct buffer roots;
    SSL_CTX *context;      /* made on first use */
    struct table sessions; /* the latest of each origin, to resume */
};

/* `target` must outlive the result, which is NULL if there is no memory. */
SSL *verifier_new_connection(struct verifier *verifier, const struct authority *target,
                             bool offers_http2);
