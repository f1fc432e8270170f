/* The gateway's CA, and those from before a rotation that running sandboxes still trust. */
#pragma once

#include "keyd/keyd.h"

/* The first reads the config's files, while they are in reach. The second makes a CA if there is
 * none. */
MUST_CHECK int authorities_load_configured(struct keyd *keyd, struct error *error);
MUST_CHECK int authorities_open(struct keyd *keyd, struct error *error);

MUST_CHECK int authorities_rotate(struct keyd *keyd, const struct rotation_message *request,
                                  struct error *error);
/* Deletes the earlier ones that no sandbox has. */
void authorities_prune(struct keyd *keyd);

/* Turns a request into its answer, which is empty unless the sandbox's policy inspects the name. */
void authorities_sign(struct keyd *keyd, struct leaf_message *request);

/* Of the one that new sandboxes get. Once that has passed, guests refuse what it signs. */
uint64_t authorities_find_expiry(struct keyd *keyd);
