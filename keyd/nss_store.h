/* Writes an NSS certificate database (cert9.db), in which Chromium finds the gateway's CA. */
#pragma once

#include "lib/base/buffer.h"

/* Appends a database that trusts one CA, given in DER, for TLS servers. Sets `out->failed`. */
void nss_store_write(struct slice certificate, struct buffer *out);
