/*
 * The unit test harness, a thin layer on cmocka. Each test registers itself, so a test file needs
 * no list of tests and no main():
 *
 *     TEST(final_dot_is_dropped)
 *     {
 *         assert_int_equal(...);
 *     }
 *
 * `unit-lib` runs all of its tests, `unit-lib 'lib/net/name:*'` runs the tests that match, and
 * `unit-lib --list` prints their names. pytest runs each test in a process of its own, with the
 * leak checker.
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

/*
 * Returns `bytes` as text, with \r, \n or \xNN for each byte that is not printable ASCII. The text
 * is in static storage, and stays valid during the next three calls.
 */
const char *unit_show(struct slice bytes);

/*
 * A row of a table-driven test. A unit_describer runs the code under test on `input` and writes the
 * result to `out` as text, which must equal `expected`.
 */
struct example {
    const char *input, *expected;
};

typedef void unit_describer(struct slice input, struct buffer *out);

/* Prints each example whose result is not the expected one, and returns how many there are. */
size_t unit_count_wrong(unit_describer *describe, const struct example *examples, size_t count);
#define assert_examples(describe, examples)                                                        \
    assert_int_equal(unit_count_wrong(describe, examples, ARRAY_SIZE(examples)), 0)

/*
 * Returns a pseudo-random number below `limit`. Every test gets the same sequence, which the
 * variable POSTERN_SEED selects.
 */
uint32_t unit_random(uint32_t limit);
#define UNIT_PICK(array) ((array)[unit_random(ARRAY_SIZE(array))])

/*
 * Return the descriptor and the path of the test's temporary directory, which starts empty. The
 * harness owns the descriptor, and removes the directory after the test.
 */
int unit_directory(void);
const char *unit_directory_path(void);

/* Writes a file in the test's temporary directory, and creates the file's parent directories. */
void unit_write_file(const char *name, struct slice contents);
