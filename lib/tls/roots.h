/*
 * The root CAs for verifying origins: the host's, plus the config's tls.extra_roots. Parsing them
 * all takes 0.1 s and megabytes, so each is parsed only when a certificate chain first names it.
 *
 * A `roots` buffer is a sequence of DER certificates, each with a 3-byte length prefix.
 */
#pragma once

#include <openssl/x509_vfy.h>

#include "lib/base/buffer.h"
#include "lib/base/error.h"

/*
 * Initializes and fills `roots`, which the caller frees. A host without a CA bundle is not an
 * error.
 */
MUST_CHECK int roots_read(const char *extra_roots, struct buffer *roots, struct error *error);

/* Appends the certificates in a PEM text, and ignores everything else in it. */
void roots_add_pem(struct buffer *roots, struct slice pem);
void roots_write_pem(struct slice roots, struct buffer *pem);

/* `roots` must outlive the store. NULL means out of memory. */
X509_STORE *roots_make_store(const struct buffer *roots);
