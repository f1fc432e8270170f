/* Writing and removing the files of lib/tls/trust.h. */
#pragma once

#include "keyd/keyd.h"

/* `anchor` is the certificate that guests are to trust, in the form of lib/tls/roots.h. */
MUST_CHECK int publish_authority(const struct keyd *keyd, uint32_t first_generation,
                                 struct slice anchor);
void publish_remove_authority(const struct keyd *keyd, const char *name);

/* Whole or not at all, and with exactly that mode. */
MUST_CHECK int publish_file(int directory, const char *name, const struct buffer *contents,
                            mode_t mode);
