/* The certificates that guests are shown. keyd signs them, all for one key that never leaves
 * proxyd. */
#pragma once

#include <openssl/x509.h>

#include "lib/worker/roster.h"

struct leaf {
    X509 *certificate;
    STACK_OF(X509) * chain;
};

/* Embedded in whoever waits. A zeroed one waits for nothing. */
struct leaf_wait {
    struct list link;
    void (*handler)(struct leaf_wait *wait, const struct leaf *leaf); /* NULL if keyd gives none */
};

struct leaves {
    struct worker *worker;
    EVP_PKEY *key; /* made on first use */
    struct table known;
};

/* Returns one that is at hand. Otherwise the handler is called within a few seconds, or before this
 * returns. */
const struct leaf *leaves_ask(struct leaves *leaves, struct handle handle,
                              const struct authority *target, struct leaf_wait *wait);

/* Takes every message whose sender is keyd. */
void leaves_handle(struct leaves *leaves, const struct message *message);

/* Those of one sandbox, or with NULL all. Whoever waits for one still gets it. */
void leaves_forget(struct leaves *leaves, const struct handle *handle);
