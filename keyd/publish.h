/* Writes and removes the CAs' public files, which lib/tls/trust.h describes. */
#pragma once

#include "keyd/keyd.h"

/* `anchor` is the root certificate that guests are to trust, in the format of lib/tls/roots.h. */
MUST_CHECK int publish_authority(const struct keyd *keyd, uint32_t first_generation,
                                 struct slice anchor);
void publish_remove_authority(const struct keyd *keyd, const char *name);

/*
 * Replaces the file atomically, unless it has these contents. The umask does not apply to `mode`.
 */
MUST_CHECK int publish_file(int directory, const char *name, const struct buffer *contents,
                            mode_t mode);
