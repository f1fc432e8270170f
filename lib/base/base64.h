/* Base64 with padding (RFC 4648 section 4). Text gets a terminator, and false means that it did not
 * fit.
 */
#pragma once

#include "lib/base/slice.h"

bool base64_encode(struct slice bytes, char *out, size_t size);
/* Returns the size. */
MUST_CHECK int base64_decode(struct slice encoded, char *out, size_t size);
/* For text: it also refuses what is not base64, or decodes to a NUL. */
bool base64_decode_text(struct slice encoded, char *out, size_t size);
