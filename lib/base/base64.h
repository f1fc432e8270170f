/* Base64 with padding (RFC 4648 section 4). Both write a terminator, and say whether it all fitted.
 */
#pragma once

#include "lib/base/slice.h"

bool base64_encode(struct slice bytes, char *out, size_t size);
/* For text: it also refuses what is not base64, or decodes to a NUL. */
bool base64_decode_text(struct slice encoded, char *out, size_t size);
