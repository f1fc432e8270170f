#include "pkgcache/http/error.h"

#include <stdarg.h>
#include <stdio.h>

#include "lib/base/text.h"
#include "lib/ipc/message.h"

#define DETAIL_SIZE sizeof(((struct package_answer_message *)0)->detail)

void error_set_printable(struct error *error, enum reason reason, const char *format, ...)
{
    char text[2 * DETAIL_SIZE];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    error->reason = reason;
    text_copy_printable(error->text, DETAIL_SIZE, slice_of(text));
}
