/*
 * The CAs that origins are verified against: the host's, and the config's tls.extra_roots. Parsing
 * them all takes a tenth of a second and megabytes, so each is parsed when a chain first names it.
 */
#pragma once

#include <openssl/x509_vfy.h>

#include "lib/base/buffer.h"
#include "lib/base/error.h"

/* Gives each as DER after a length of three bytes. A host with none of its own is no failure. */
MUST_CHECK int roots_read(const char *extra_roots, struct buffer *roots, struct error *error);

/* Adds the certificates of a PEM text in that form, and passes over all else in it. */
void roots_add_pem(struct buffer *roots, struct slice pem);
void roots_write_pem(struct slice roots, struct buffer *pem);

/* `roots` must outlive the store. NULL if there is no memory. */
X509_STORE *roots_make_store(const struct buffer *roots);
