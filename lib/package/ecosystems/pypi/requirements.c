/* pip's requirements files, with the files that they include. */
#include "lib/package/ecosystems/pypi/lockfiles.h"

struct requirements_state {
    bool is_constraints; /* the current file only limits versions, and installs nothing */
    json_t *pinned;      /* by normalised name */
    json_t *unpinned;    /* the error for each name, unless another line pins it */
};

struct python_requirement pypi_parse_requirement(struct slice text)
{
    struct python_requirement requirement = {0};
    size_t size = 0;

    text = slice_trim(text);
    while (size < text.size && slice_is_alphanumeric_or((struct slice){text.data + size, 1}, "._-"))
        size++;
    requirement.name = slice_head(text, size);
    text = slice_trim(slice_skip(text, size));
    if (slice_starts_with(text, "["))
        slice_cut(text, ']', NULL, &text);
    text = slice_trim(text);
    if (slice_strip_prefix(&text, "@")) {
        slice_next_word(&text, &requirement.url);
        slice_strip_suffix(&requirement.url, ";");
        return requirement;
    }
    slice_cut(text, ';', &text, NULL);
    text = slice_trim(text);
    if (slice_strip_prefix(&text, "("))
        slice_cut(text, ')', &text, NULL);
    requirement.versions = slice_trim(text);
    return requirement;
}

static struct slice without_comment(struct slice line)
{
    for (size_t i = 0; i < line.size; i++)
        if (line.data[i] == '#' && (i == 0 || line.data[i - 1] == ' ' || line.data[i - 1] == '\t'))
            return slice_head(line, i);
    return line;
}

/* Takes the next logical line, joining the `count` lines of which all but one end in "\". */
static bool next_statement(struct slice *rest, unsigned *count, struct buffer *statement)
{
    struct slice line;
    bool continues = true;

    buffer_clear(statement);
    for (*count = 0; continues && slice_next(rest, '\n', &line); ++*count) {
        line = slice_trim(without_comment(line));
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

static bool is_local(struct slice target)
{
    return slice_starts_with(target, "file:") ||
           (!slice_contains(target, "://") && !slice_starts_with(target, "git+"));
}

/* A requirement that is a URL or a path. A URL may end in a hash, such as "#sha256=HEX". */
static int read_link(struct lockfile_reader *reader, struct slice name, struct slice target,
                     struct slice options)
{
    struct slice fragment = {0};

    if (is_local(target)) {
        lockfile_add_remark(reader, SLICE("a local project"),
                            "is installed, and other lines must pin its dependencies");
        return 0;
    }

    const int status = lockfile_add_url(reader, name, target);
    if (status <= 0)
        return status;
    slice_cut(target, '#', NULL, &fragment);
    if (slice_starts_with(fragment, "sha") && lockfile_add_checksums(reader, fragment) < 0)
        return -EINVAL;
    return read_hash_options(reader, options);
}

static int read_requirement(struct lockfile_reader *reader, struct slice statement)
{
    struct requirements_state *state = reader->state;
    const char *options = memmem(statement.data, statement.size, " --", strlen(" --"));
    const struct slice written =
        slice_head(statement, options ? (size_t)(options - statement.data) : SIZE_MAX);
    const struct python_requirement requirement = pypi_parse_requirement(written);
    const struct package_name name = ecosystem_normalise(ECOSYSTEM_PYPI, requirement.name);
    struct slice version = requirement.versions, first = {0};

    slice_next_word(&(struct slice){written.data, written.size}, &first);
    if (requirement.url.size > 0)
        return read_link(reader, requirement.name, requirement.url, statement);
    if (slice_starts_with(first, ".") || slice_contains(first, "/") ||
        slice_starts_with(first, "file:") || slice_ends_with(first, ".whl") ||
        slice_ends_with(first, ".tar.gz"))
        return read_link(reader, SLICE(""), first, statement);
    if ((slice_strip_prefix(&version, "===") || slice_strip_prefix(&version, "==")) &&
        package_version_is_valid(slice_trim(version))) {
        json_object_set_new(state->pinned, name.text, json_true());
        return lockfile_add_pin(reader, requirement.name, slice_trim(version)) < 0
                   ? -EINVAL
                   : read_hash_options(reader, statement);
    }

    const int status = FAIL_LOCKFILE(reader, "'%.*s' is not pinned; write NAME==VERSION",
                                     SLICE_ARGS(slice_head(statement, 100)));
    /* A hash on such a line would be lost, even if a constraint pins the version. */
    if (!name.text[0] || slice_contains(statement, "--hash"))
        return status;
    if (!state->is_constraints && !json_object_get(state->unpinned, name.text))
        json_object_set_new(state->unpinned, name.text, json_string_nocheck(reader->error->text));
    return 0;
}

static int read_file(struct lockfile_reader *reader, struct slice text);

static int include(struct lockfile_reader *reader, struct slice name, bool is_constraints)
{
    struct requirements_state *state = reader->state;
    const bool outer_is_constraints = state->is_constraints;

    if (slice_strip_prefix(&name, "\"") || slice_strip_prefix(&name, "'"))
        name.size -= name.size > 0;
    if (name.size == 0 || slice_contains(name, "://"))
        return FAIL_LOCKFILE(reader, "only a local file can be included; download it beside this");
    state->is_constraints = is_constraints;

    const int status = lockfile_include(reader, name, false, read_file);
    state->is_constraints = outer_is_constraints;
    return status;
}

/* An option is "-x VALUE", "-xVALUE", "--name VALUE" or "--name=VALUE". */
static int read_option(struct lockfile_reader *reader, struct slice statement)
{
    size_t size = 2;

    while (slice_starts_with(statement, "--") && size < statement.size &&
           !strchr(" \t=", statement.data[size]))
        size++;

    const struct slice option = slice_head(statement, size);
    struct slice value = slice_skip(statement, size);
    slice_strip_prefix(&value, "=");
    value = slice_trim(value);
    if (slice_is_among(option, "-r --requirement"))
        return include(reader, value, false);
    if (slice_is_among(option, "-c --constraint"))
        return include(reader, value, true);
    if (slice_is_among(option, "-e --editable"))
        return read_link(reader, SLICE(""), value, SLICE(""));
    /* pip would ignore this line, and the previous pin would silently lose its hash. */
    if (slice_is(option, "--hash"))
        return FAIL_LOCKFILE(reader, "this hash has no package; end the line before with \\");
    if (slice_is_among(option, "-i --index-url --extra-index-url -f --find-links"))
        lockfile_add_remark(reader, option,
                            "names a host, which must be a listed registry or an allowed host");
    else if (!slice_is_among(option, "--no-index --no-binary --only-binary --prefer-binary --pre "
                                     "--require-hashes --trusted-host --use-feature "
                                     "--all-releases --only-final"))
        return FAIL_LOCKFILE(reader, "'%.*s' is not an option of a requirements file",
                             SLICE_ARGS(slice_head(option, 40)));
    return 0;
}

static int read_file(struct lockfile_reader *reader, struct slice text)
{
    CLEANUP(buffer_free) struct buffer statement = BUFFER_UP_TO(LOCKFILE_SIZE_MAX + 1);

    for (unsigned count; next_statement(&text, &count, &statement); reader->line += count) {
        const struct slice words = slice_trim(buffer_slice(&statement));
        if (words.size > 0 &&
            (slice_starts_with(words, "-") ? read_option : read_requirement)(reader, words) < 0)
            return -EINVAL;
    }
    return statement.failed ? FAIL_MEMORY(reader->error) : 0;
}

int pypi_read_requirements(struct lockfile_reader *reader, struct slice text)
{
    CLEANUP(json_release) json_t *pinned = json_object(), *unpinned = json_object();
    struct requirements_state state = {false, pinned, unpinned};
    const char *name;
    json_t *message;

    reader->state = &state;

    const int status = pinned && unpinned ? read_file(reader, text) : FAIL_MEMORY(reader->error);
    reader->state = NULL;
    json_object_foreach(unpinned, name, message)
        if (status == 0 && !json_object_get(pinned, name))
            return FAIL(reader->error, -EINVAL, "%s", json_string_value(message));
    return status;
}
