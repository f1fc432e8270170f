/* The workers' seccomp filter. */
#pragma once

#include "lib/base/error.h"

/*
 * Allows the system calls that every worker needs, plus those for `rights`, a set of RIGHT_* flags.
 * All others fail with ENOSYS.
 */
MUST_CHECK int syscalls_allow_only(unsigned rights, struct error *error);
