/* From a plan to a running guest. As root. */
#pragma once

#include "microvm/keeper/keeper.h"

/* Leaves in `to_agent` all that the guest must hear before it is ready. */
MUST_CHECK int launch_guest(struct keeper *keeper, const struct settings *settings, uid_t uid,
                            struct error *error);
