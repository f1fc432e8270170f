/* Making certificates that the strictest verifiers take. No I/O. */
#pragma once

#include <openssl/x509.h>

#include "lib/net/name.h"

/* Each returns NULL if it fails. */
X509 *certificate_make_ca(EVP_PKEY *key, const char *gateway_name, uint64_t now_us);
X509 *certificate_make_leaf(X509 *issuer, EVP_PKEY *issuer_key, const struct name *name,
                            EVP_PKEY *key, uint64_t now_us);
