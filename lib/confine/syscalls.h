/* The seccomp filter. */
#pragma once

#include "lib/base/error.h"

/* Allows what every worker needs, and what `rights` (enum right) add. Others fail with ENOSYS. */
MUST_CHECK int syscalls_allow_only(unsigned rights, struct error *error);
