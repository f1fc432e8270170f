/* Creates X.509 certificates that strict verifiers accept. No I/O. */
#pragma once

#include <openssl/x509.h>

#include "lib/net/hostname.h"

/* Each returns a certificate that the caller frees, or NULL on failure. */
X509 *certificate_make_ca(EVP_PKEY *key, const char *gateway_name, uint64_t now_us);
/* The certificate of a Service in `cluster_domain` has its short names too. */
X509 *certificate_make_leaf(X509 *issuer, EVP_PKEY *issuer_key, const struct hostname *name,
                            const char *cluster_domain, EVP_PKEY *key, uint64_t now_us);
