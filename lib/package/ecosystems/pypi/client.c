/* The lockfiles of pip, uv and Poetry, and pip's settings. */
#include "lib/package/client/client.h"

/*
 * Takes the next logical line, joining lines that end in a backslash. `count` gets the number of
 * lines.
 */
static bool next_statement(struct slice *rest, unsigned *count, struct buffer *statement)
{
    struct slice line;
    bool continues = true;

    buffer_clear(statement);
    for (*count = 0; continues && slice_next(rest, '\n', &line); ++*count) {
        const char *comment = line.size ? memmem(line.data, line.size, " #", 2) : NULL;
        line = slice_trim(slice_head(line, comment ? (size_t)(comment - line.data) : SIZE_MAX));
        if (slice_starts_with(line, "#"))
            line.size = 0;
        continues = slice_strip_suffix(&line, "\\");
        buffer_add(statement, line);
        buffer_add_text(statement, " ");
    }
    return *count > 0;
}

static int read_hash_options(struct lockfile_reader *reader, struct slice rest)
{
    for (struct slice word; slice_next_word(&rest, &word);)
        if ((slice_strip_prefix(&word, "--hash=") ||
             (slice_is(word, "--hash") && slice_next_word(&rest, &word))) &&
            lockfile_add_checksums(reader, word) < 0)
            return -EINVAL;
    return 0;
}

static bool is_not_from_registry(struct slice requirement)
{
    return strchr("-./", requirement.data[0]) || slice_contains(requirement, "://") ||
           slice_contains(requirement, "file:");
}

static int read_requirement(struct lockfile_reader *reader, struct slice statement)
{
    struct slice requirement = statement, name = {0}, version = {0};

    if (slice_starts_with(statement, "-r") || slice_starts_with(statement, "--requirement"))
        return FAIL_LOCKFILE(reader, "this takes in another file; put all the pins in one, as "
                                     "pip-compile and 'uv export' do");
    slice_cut(requirement, ';', &requirement, NULL);
    if (is_not_from_registry(statement))
        return 0;
    if (slice_cut(requirement, '=', &name, &requirement) && slice_strip_prefix(&requirement, "=")) {
        slice_strip_prefix(&requirement, "=");
        slice_next_word(&requirement, &version);
    }
    if (!package_version_is_valid(version))
        return FAIL_LOCKFILE(reader, "'%.*s' is not pinned; write NAME==VERSION",
                             SLICE_ARGS(slice_head(statement, 100)));
    slice_cut(name, '[', &name, NULL);
    return lockfile_add_pin(reader, slice_trim(name), version) < 0
               ? -EINVAL
               : read_hash_options(reader, statement);
}

static int read_requirements(struct lockfile_reader *reader, struct slice text)
{
    CLEANUP(buffer_free) struct buffer statement = BUFFER_UP_TO(LOCKFILE_SIZE_MAX + 1);

    for (unsigned count; next_statement(&text, &count, &statement); reader->line += count) {
        const struct slice words = slice_trim(buffer_slice(&statement));
        /* pip would ignore this line, and the previous pin would silently lose its hash. */
        if (slice_starts_with(words, "--hash"))
            return FAIL_LOCKFILE(reader, "this hash has no package; end the line before with \\");
        if (words.size > 0 && read_requirement(reader, words) < 0)
            return -EINVAL;
    }
    return statement.failed ? FAIL_MEMORY(reader->error) : 0;
}

/* Poetry gives no source for PyPI itself, and calls any other index "legacy". */
static bool is_registry(const json_t *source)
{
    return !source || json_object_get(source, "registry") ||
           strcmp(json_text(source, "type"), "legacy") == 0;
}

static int read_toml_lock(struct lockfile_reader *reader, struct slice text)
{
    return lockfile_read_toml(reader, text, is_registry);
}

static void find_registry_url(struct slice text, struct buffer *url)
{
    buffer_add(url, package_client_find_setting(text, "index-url", "index_url"));
}

static const struct lockfile_format lockfiles[] = {
    {".txt", read_requirements, "requirements.txt"},
    {"requirements.lock", read_requirements, NULL},
    {"uv.lock", read_toml_lock, "uv.lock"},
    {"poetry.lock", read_toml_lock, "poetry.lock"},
    {0},
};

const struct package_client pypi_client = {
    .lockfiles = lockfiles,
    .settings_files = "~/.config/pip/pip.conf ~/.pip/pip.conf /etc/pip.conf /etc/xdg/pip/pip.conf",
    .find_registry_url = find_registry_url,
};
