/* The gateway's CA, and the CAs from before a rotation that running sandboxes still trust. */
#pragma once

#include "keyd/keyd.h"

/*
 * Call the first before confinement: it reads the files that the config names. Call the second
 * afterwards: it loads or generates a CA if the config names none, and writes the public files.
 */
MUST_CHECK int authorities_load_configured(struct keyd *keyd, struct error *error);
MUST_CHECK int authorities_open(struct keyd *keyd, struct error *error);

MUST_CHECK int authorities_rotate(struct keyd *keyd, const struct rotation_message *request,
                                  struct error *error);
/* Deletes each earlier CA that no sandbox uses any more. */
void authorities_prune(struct keyd *keyd);

/*
 * Replaces the request with its answer, a certificate chain. The chain is empty unless the
 * sandbox's policy inspects that name.
 */
void authorities_sign(struct keyd *keyd, struct certificate_message *request);

/* The expiry, in microseconds, of the CA that new sandboxes get. Guests reject it after that. */
uint64_t authorities_find_expiry(struct keyd *keyd);
