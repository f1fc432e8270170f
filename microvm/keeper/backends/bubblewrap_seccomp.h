/* The seccomp filter of a sandbox with process isolation. */
#pragma once

#include "lib/base/error.h"

/* Returns a file with the compiled program. */
MUST_CHECK int bubblewrap_seccomp_compile(struct error *error);
