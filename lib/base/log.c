#include "lib/base/log.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>

#include "lib/base/text.h"

void log_line(const char *format, ...)
{
    char raw[1024];
    char line[sizeof(raw)];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(raw, sizeof(raw), format, arguments);
    va_end(arguments);
    text_copy_printable(line, sizeof(line), slice_of(raw));
    fprintf(stderr, "%s: %s\n", program_invocation_short_name, line);
}
