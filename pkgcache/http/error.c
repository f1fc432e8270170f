#include "pkgcache/http/error.h"

#include <stdarg.h>
#include <stdio.h>

#include "lib/base/text.h"

void failure_set(struct failure *failure, enum reason reason, const char *format, ...)
{
    char text[2 * sizeof(failure->detail)];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    failure->reason = reason;
    text_copy_printable(failure->detail, sizeof(failure->detail), slice_of(text));
}
