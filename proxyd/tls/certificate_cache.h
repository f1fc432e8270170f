/*
 * Caches the certificates that proxyd presents to guests, by sandbox and name. keyd signs them, all
 * for one key pair whose private key never leaves proxyd.
 */
#pragma once

#include <openssl/x509.h>

#include "lib/worker/sandbox_table.h"

struct server_certificate {
    X509 *x509;
    STACK_OF(X509) * chain;
};

/* Embedded in the waiter. To cancel, remove `link`. The handler gets NULL if keyd signs nothing. */
struct certificate_wait {
    struct list link;
    void (*handler)(struct certificate_wait *wait, const struct server_certificate *certificate);
};

struct certificate_cache {
    struct worker *worker;
    EVP_PKEY *key; /* generated on first use */
    struct table entries;
};

/*
 * Calls the wait's handler: before returning if the certificate is cached, and otherwise within a
 * few seconds. The handler only borrows the certificate.
 */
void certificate_cache_get(struct certificate_cache *cache, struct handle handle,
                           const struct authority *target, struct certificate_wait *wait);

/* Accepts every message from keyd. */
void certificate_cache_handle_message(struct certificate_cache *cache,
                                      const struct message *message);

/*
 * Drops the certificates of one sandbox, or of all if `handle` is NULL. Waiters are still served.
 */
void certificate_cache_invalidate(struct certificate_cache *cache, const struct handle *handle);
