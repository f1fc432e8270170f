/* Compiler attributes and the few macros that every module uses. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/param.h> /* MIN, MAX */

#define MUST_CHECK __attribute__((warn_unused_result))
#define PRINTF_LIKE(text, first) __attribute__((format(printf, text, first)))
#define NOT_INLINED __attribute__((noinline))
#define CLEANUP(function) __attribute__((cleanup(function)))

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
#define CONTAINER_OF(pointer, type, member)                                                        \
    ((type *)(void *)((char *)(pointer)-offsetof(type, member)))

/* For an array that holds bytes and has its own length, where `char` would suggest a C string. */
typedef char raw_byte;

#define KIB ((size_t)1024)
#define MIB (1024 * KIB)
#define GIB ((uint64_t)1024 * MIB)

/* Ends the process when the program's own logic is broken. Never used on input. */
#define INVARIANT(condition)                                                                       \
    ((condition) ? (void)0 : invariant_fail(#condition, __FILE__, __LINE__))
_Noreturn void invariant_fail(const char *condition, const char *file, int line);

/* For CLEANUP: frees the pointer that `variable` holds. */
static inline void free_pointer(void *variable)
{
    free(*(void **)variable);
}

/* Marks a MUST_CHECK result as deliberately unused. */
static inline void ignore_result(long result)
{
    (void)result;
}
