/* For `postern doctor`: checks that this kernel supports the yard, by creating one with a tap. */
#pragma once

#include "netsetup/yard/yard.h"

/* Moves the process into a private mount namespace, so that the yard disappears when it exits. */
MUST_CHECK int self_test_run(struct yard *yard, const struct config *config, struct error *error);
