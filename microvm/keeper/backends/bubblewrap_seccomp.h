/* The seccomp filter of a sandbox with process isolation. */
#pragma once

#include "lib/base/error.h"

/* Returns a file with the compiled program. */
MUST_CHECK int cell_filter_compile(struct error *error);
