/* Diagnostics for the operator, on standard error. Programs log; libraries return errors. */
#pragma once

#include "lib/base/macros.h"

/* Writes one line, prefixed with the program's name. Control characters become '?'. */
void log_line(const char *format, ...) PRINTF_LIKE(1, 2);
