/* For `postern doctor`: whether this kernel can make a yard, found by making one. */
#pragma once

#include "netsetup/yard/yard.h"

/* Moves the process into a mount namespace of its own, so that the yard ends with it. */
MUST_CHECK int rehearsal_run(struct yard *yard, const struct config *config, struct error *error);
