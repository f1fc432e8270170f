/* Guest addresses in the yard. */
#pragma once

#include "control/sandbox/sandbox.h"

/*
 * Picks an address for a link that has none, or validates the requested one. Fails with -EDQUOT if
 * the range is used up, -EINVAL if the address is outside the range, or -EADDRINUSE.
 */
MUST_CHECK int addresses_assign(struct sandbox_registry *registry, struct link_message *link,
                                struct error *error);
