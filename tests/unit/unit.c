#include "tests/unit/unit.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <stdio.h>

#include "lib/base/file.h"
#include "lib/base/hash.h"
#include "lib/base/text.h"

enum {
    TESTS_MAX = 2048,
    SHOWN_MAX = 16384,
};

static struct registered_test {
    char name[160];
    unit_body *body;
} tests[TESTS_MAX];
static size_t test_count;

static uint64_t seed, random_calls;
static char directory_path[64];
static int directory = -1;

void unit_register(const char *file, const char *name, unit_body *body)
{
    struct slice module = slice_of(strstr(file, "tests/unit/"));

    slice_strip_prefix(&module, "tests/unit/");
    slice_strip_suffix(&module, "_test.c");
    INVARIANT(test_count < TESTS_MAX);
    INVARIANT(TEXT_FORMAT(tests[test_count].name, "%.*s:%s", SLICE_ARGS(module), name));
    tests[test_count++].body = body;
}

const char *unit_show(struct slice bytes)
{
    static char shown[4][SHOWN_MAX];
    static size_t call_count;
    struct buffer out = BUFFER_IN(shown[call_count % ARRAY_SIZE(shown)]);

    call_count++;
    for (size_t i = 0; i < bytes.size; i++) {
        uint8_t byte = (uint8_t)bytes.data[i];
        if (byte == '\r' || byte == '\n')
            buffer_add_text(&out, byte == '\r' ? "\\r" : "\\n");
        else
            buffer_format(&out, byte < ' ' || byte > '~' ? "\\x%02x" : "%c", byte);
    }
    assert_non_null(buffer_text(&out));
    return buffer_text(&out);
}

size_t unit_count_wrong(unit_describer *describe, const struct example *examples, size_t count)
{
    size_t wrong = 0;

    for (size_t i = 0; i < count; i++) {
        CLEANUP(buffer_free) struct buffer out = BUFFER_UP_TO(SHOWN_MAX);
        struct slice input = slice_of(examples[i].input);
        /* The copy has no terminator, so that ASan catches a read past the input's end. */
        CLEANUP(free_pointer) char *exact = malloc(MAX(input.size, 1U));

        assert_non_null(exact);
        memcpy(exact, input.data, input.size);
        describe((struct slice){exact, input.size}, &out);
        if (!out.failed && slice_is(buffer_slice(&out), examples[i].expected))
            continue;
        fprintf(stderr, "   input: %s\nexpected: %s\n     got: %s\n", unit_show(input),
                unit_show(slice_of(examples[i].expected)), unit_show(buffer_slice(&out)));
        wrong++;
    }
    return wrong;
}

uint32_t unit_random(uint32_t limit)
{
    random_calls++;
    return (uint32_t)(hash_stable(SLICE_OF_OBJECT(random_calls), seed) % limit);
}

int unit_directory(void)
{
    if (directory < 0) {
        TEXT_FORMAT(directory_path, "/tmp/postern-unit-XXXXXX");
        assert_non_null(mkdtemp(directory_path));
        directory = directory_open(AT_FDCWD, directory_path);
        assert_true(directory >= 0);
    }
    return directory;
}

const char *unit_directory_path(void)
{
    unit_directory();
    return directory_path;
}

void unit_write_file(const char *name, struct slice contents)
{
    char path[PATH_MAX];
    struct slice parent;

    if (slice_cut_last(slice_of(name), '/', &parent, NULL)) {
        TEXT_COPY(path, parent);
        CLEANUP(fd_close) int created = directory_make(unit_directory(), path, 0700);
        assert_true(created >= 0);
    }
    assert_ok(file_write(unit_directory(), name, contents, 0600));
}

static void run_registered_test(void **state)
{
    random_calls = 0;
    ((const struct registered_test *)*state)->body();
}

static int remove_test_directory(void **state)
{
    (void)state;
    if (directory < 0)
        return 0;
    fd_close(&directory);
    return directory_remove(AT_FDCWD, directory_path);
}

int main(int argc, char **argv)
{
    static struct CMUnitTest selected[TESTS_MAX];
    const char *pattern = argc > 1 ? argv[1] : "*";
    const char *seed_text = getenv("POSTERN_SEED");
    size_t count = 0;

    if (strcmp(pattern, "--list") == 0) {
        for (size_t i = 0; i < test_count; i++)
            puts(tests[i].name);
        return 0;
    }
    if (seed_text && slice_to_number(slice_of(seed_text), 10, UINT64_MAX, &seed) < 0) {
        fprintf(stderr, "POSTERN_SEED must be a whole number\n");
        return 2;
    }
    for (size_t i = 0; i < test_count; i++)
        if (fnmatch(pattern, tests[i].name, 0) == 0)
            selected[count++] = (struct CMUnitTest){tests[i].name, run_registered_test, NULL,
                                                    remove_test_directory, &tests[i]};
    if (count == 0) {
        fprintf(stderr, "no test matches '%s'; see --list\n", pattern);
        return 2;
    }
    return _cmocka_run_group_tests(argv[0], selected, count, NULL, NULL) != 0;
}
