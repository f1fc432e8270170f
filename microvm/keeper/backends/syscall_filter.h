/* The seccomp filter for a process that a guest controls, or may have taken over. */
#pragma once

#include "lib/base/error.h"

/* Returns a file that holds the filter, for bubblewrap. */
MUST_CHECK int syscall_filter_compile(struct error *error);

/* Applies the filter to the calling process. */
MUST_CHECK int syscall_filter_load(struct error *error);
