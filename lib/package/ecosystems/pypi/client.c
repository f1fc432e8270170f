/* The formats with one package to a line: pip's requirements, and go.sum. */
#include "lib/package/client/client.h"

/*
 * Takes the next logical line, joining lines that end in a backslash. `count` gets the number of
 * lines.
 */
static bool next_statement(struct slice *rest, unsigned *count, struct buffer *statement)
{
    struct slice line;
    bool goes_on = true;

    buffer_clear(statement);
    for (*count = 0; goes_on && slice_next(rest, '\n', &line); ++*count) {
        const char *comment = line.size ? memmem(line.data, line.size, " #", 2) : NULL;
        line = slice_trim(slice_head(line, comment ? (size_t)(comment - line.data) : SIZE_MAX));
        if (slice_starts_with(line, "#"))
            line.size = 0;
        goes_on = slice_strip_suffix(&line, "\\");
        buffer_add(statement, line);
        buffer_add_text(statement, " ");
    }
    return *count > 0;
}

static int read_hash_options(struct reading *reading, struct slice rest)
{
    for (struct slice word; slice_next_word(&rest, &word);)
        if ((slice_strip_prefix(&word, "--hash=") ||
             (slice_is(word, "--hash") && slice_next_word(&rest, &word))) &&
            reading_add_checksums(reading, word) < 0)
            return -EINVAL;
    return 0;
}

static bool is_from_elsewhere(struct slice requirement)
{
    return strchr("-./", requirement.data[0]) || slice_contains(requirement, "://") ||
           slice_contains(requirement, "file:");
}

static int read_requirement(struct reading *reading, struct slice statement)
{
    struct slice requirement = statement, name = {0}, version = {0};

    if (slice_starts_with(statement, "-r") || slice_starts_with(statement, "--requirement"))
        return FAIL_READING(reading, "this takes in another file; put all the pins in one, as "
                                     "pip-compile and 'uv export' do");
    slice_cut(requirement, ';', &requirement, NULL);
    if (is_from_elsewhere(statement))
        return 0;
    if (slice_cut(requirement, '=', &name, &requirement) && slice_strip_prefix(&requirement, "=")) {
        slice_strip_prefix(&requirement, "=");
        slice_next_word(&requirement, &version);
    }
    if (!package_version_is_valid(version))
        return FAIL_READING(reading, "'%.*s' is not pinned; write NAME==VERSION",
                            SLICE_ARGS(slice_head(statement, 100)));
    slice_cut(name, '[', &name, NULL);
    return reading_pin(reading, slice_trim(name), version) < 0
               ? -EINVAL
               : read_hash_options(reading, statement);
}

int read_requirements(struct reading *reading, struct slice text)
{
    CLEANUP(buffer_free) struct buffer statement = BUFFER_UP_TO(LOCKFILE_SIZE_MAX + 1);

    for (unsigned count; next_statement(&text, &count, &statement); reading->line += count) {
        const struct slice words = slice_trim(buffer_slice(&statement));
        /* pip would ignore this line, and the previous pin would silently lose its hash. */
        if (slice_starts_with(words, "--hash"))
            return FAIL_READING(reading, "this hash has no package; end the line before with \\");
        if (words.size > 0 && read_requirement(reading, words) < 0)
            return -EINVAL;
    }
    return statement.failed ? FAIL_MEMORY(reading->error) : 0;
}

int read_go_sum(struct reading *reading, struct slice text)
{
    for (struct slice line, name, version; slice_next(&text, '\n', &line); reading->line++) {
        if (!slice_next_word(&line, &name))
            continue;
        if (!slice_next_word(&line, &version) || slice_trim(line).size == 0)
            return FAIL_READING(reading, "expected MODULE VERSION HASH");
        if (reading_pin(reading, name, version) < 0 || reading_add_checksums(reading, line) < 0)
            return -EINVAL;
    }
    return 0;
}
