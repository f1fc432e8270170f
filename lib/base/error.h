/*
 * The error convention. A function that can fail returns zero or more on success and a negative
 * errno on failure. If a person will read the failure, or a record will name it, the function also
 * fills in a `struct error`. Only the top of a call chain reports it: as a log line, an HTTP
 * status or a record.
 */
#pragma once

#include <errno.h>
#include <stdarg.h>

#include "lib/base/macros.h"

struct error {
    char text[768];
    uint32_t reason; /* an `enum reason` of lib/audit/reason.h, or 0 if none applies */
};

/* Both replace the text and clear the reason. The second appends the description of `code`. */
void error_format(struct error *error, const char *format, ...) PRINTF_LIKE(2, 3);
void error_format_cause(struct error *error, int code, const char *format, ...) PRINTF_LIKE(3, 4);

/* Puts "context: " in front of the text, and keeps the reason. */
void error_add_context(struct error *error, const char *format, ...) PRINTF_LIKE(2, 3);

/* The failure of the last system call, always below zero. */
static inline int errno_code(void)
{
    int code = -errno;
    return code < 0 ? code : -EIO;
}

/* Each describes a failure and evaluates to its code: `return FAIL(error, -EINVAL, "...")`. */
#define FAIL(error, code, ...) (error_format(error, __VA_ARGS__), (code))
#define FAIL_REASON(error, code, why, ...)                                                         \
    (error_format(error, __VA_ARGS__), (error)->reason = (why), (code))
#define FAIL_CAUSE(error, code, ...) (error_format_cause(error, code, __VA_ARGS__), (code))
#define FAIL_ERRNO(error, ...) (error_format_cause(error, -errno, __VA_ARGS__), errno_code())
#define FAIL_CONTEXT(error, code, ...) (error_add_context(error, __VA_ARGS__), (code))
#define FAIL_MEMORY(error) FAIL(error, -ENOMEM, "out of memory")
