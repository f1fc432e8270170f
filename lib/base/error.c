#include "lib/base/error.h"

#include <stdio.h>
#include <string.h>

#include "lib/base/text.h"

void invariant_fail(const char *condition, const char *file, int line)
{
    fprintf(stderr, "%s: %s:%d: broken invariant: %s\n", program_invocation_short_name, file, line,
            condition);
    abort();
}

/* Writes the formatted text, then ": " and `tail` if there is one. Keeps errno. */
static void compose(struct error *error, const char *tail, const char *format, va_list arguments)
{
    int saved = errno;
    char head[sizeof(error->text)];
    char whole[2 * sizeof(error->text) + 2];

    vsnprintf(head, sizeof(head), format, arguments);
    text_format(whole, sizeof(whole), "%s%s%s", head, tail ? ": " : "", tail ? tail : "");
    /* Messages quote bad input, and end up on terminals and in JSON. */
    text_copy_printable(error->text, sizeof(error->text), slice_of(whole));
    errno = saved;
}

void error_format(struct error *error, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    compose(error, NULL, format, arguments);
    va_end(arguments);
    error->reason = 0;
}

void error_format_cause(struct error *error, int code, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    compose(error, strerror(-code), format, arguments);
    va_end(arguments);
    error->reason = 0;
}

void error_add_context(struct error *error, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    compose(error, error->text, format, arguments);
    va_end(arguments);
}
