/* The process that holds the CA's key, the audit key and secrets' values. It has no network. */
#pragma once

#include <openssl/x509.h>

#include "keyd/saved_secrets.h"
#include "lib/worker/roster.h"
#include "lib/worker/vault.h"

#define PEM_MAX (64 * KIB)

struct keyd {
    struct worker worker;
    struct roster roster;
    struct timer tick;

    /* authorities.c */
    struct list authorities; /* oldest first */
    bool has_configured_ca;  /* there is one, the config's */
    bool knows_every_sandbox;
    struct buffer roots;

    EVP_PKEY *audit_key; /* notary.c */

    /* secrets.c and files.c */
    struct table store, files;
    struct saved_secrets saved;
};

struct keyd_sandbox {
    struct member member;
    struct list subscriptions; /* to files */
};
