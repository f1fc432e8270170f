/*
 * The harness around cmocka. A test registers itself, so a file needs no list and no main():
 *
 *     TEST(final_dot_is_dropped)
 *     {
 *         assert_int_equal(...);
 *     }
 *
 * `unit-lib` runs all of its tests, `unit-lib 'lib/net/name:*'` those that match, and
 * `unit-lib --list` names them. pytest runs each in a process of its own, with the leak checker.
 */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <errno.h>

#include "lib/base/buffer.h"

typedef void unit_body(void);
void unit_register(const char *file, const char *name, unit_body *body);

#define TEST(name)                                                                                 \
    static void test_##name(void);                                                                 \
    __attribute__((constructor)) static void register_##name(void)                                 \
    {                                                                                              \
        unit_register(__FILE__, #name, test_##name);                                               \
    }                                                                                              \
    static void test_##name(void)

#define assert_ok(status) assert_int_equal(status, 0)
#define assert_slice(slice, text) assert_string_equal(unit_show(slice), unit_show(slice_of(text)))
#define assert_buffer(buffer, text) assert_slice(buffer_slice(buffer), text)

/* The bytes with \r, \n and \xNN for what is not printable ASCII. Valid for the next few calls. */
const char *unit_show(struct slice bytes);

/* Tables of examples: `describe` puts what the code makes of an input into words. */
struct example {
    const char *input, *expected;
};

typedef void unit_describer(struct slice input, struct buffer *out);

/* Prints every example that differs, and returns how many did. */
size_t unit_count_wrong(unit_describer *describe, const struct example *examples, size_t count);
#define assert_examples(describe, examples)                                                        \
    assert_int_equal(unit_count_wrong(describe, examples, ARRAY_SIZE(examples)), 0)

/* Below `limit`. Each test gets the same sequence, unless POSTERN_SEED asks for another. */
uint32_t unit_random(uint32_t limit);
#define UNIT_PICK(array) ((array)[unit_random(ARRAY_SIZE(array))])

/* An empty directory that is removed after the test, and its path. */
int unit_directory(void);
const char *unit_directory_path(void);

/* Writes a file there, with its parents. */
void unit_write_file(const char *name, struct slice contents);
