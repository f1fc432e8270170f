/* The seccomp filter of a sandbox with process isolation. */
#pragma once

#include "lib/base/error.h"

/* Returns a memfd that holds the compiled BPF program. The caller closes it. */
MUST_CHECK int bubblewrap_seccomp_compile(struct error *error);
