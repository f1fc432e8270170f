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

/* Takes the next word, which ends at a space outside quotes. The quotes stay in it. */
static bool next_argument(struct slice *rest, struct slice *word)
{
    size_t size = 0;
    char quote = '\0';

    *rest = slice_trim(*rest);
    for (; size < rest->size; size++) {
        const char c = rest->data[size];
        if (!quote && (c == ' ' || c == '\t'))
            break;
        if (quote && c == quote)
            quote = '\0';
        else if (!quote && (c == '"' || c == '\''))
            quote = c;
    }
    *word = slice_head(*rest, size);
    *rest = slice_skip(*rest, size);
    return size > 0;
}

#define OPTIONS_WITH_HOST "-i --index-url --extra-index-url -f --find-links"
#define OPTIONS_WITH_VALUE                                                                         \
    "-r --requirement -c --constraint -e --editable --hash -C --config-settings --global-option "  \
    "--install-option --no-binary --only-binary --trusted-host --use-feature --all-releases "      \
    "--only-final " OPTIONS_WITH_HOST
#define OPTIONS_WITHOUT_VALUE "--no-index --prefer-binary --pre --require-hashes"

/*
 * Takes the next of "-x VALUE", "-xVALUE", "--name", "--name VALUE" and "--name=VALUE". Returns 1,
 * or 0 at the end. An unknown option is refused, because pip takes any abbreviation of --hash.
 */
static int next_option(struct lockfile_reader *reader, struct slice *rest, struct slice *option,
                       struct slice *value)
{
    *value = SLICE("");
    if (!next_argument(rest, option))
        return 0;
    if (slice_starts_with(*option, "--")) {
        slice_cut(*option, '=', option, value);
    } else if (slice_starts_with(*option, "-")) {
        *value = slice_skip(*option, 2);
        *option = slice_head(*option, 2);
    }
    if (slice_is_among(*option, OPTIONS_WITHOUT_VALUE))
        return 1;
    if (!slice_is_among(*option, OPTIONS_WITH_VALUE))
        return FAIL_LOCKFILE(reader, "'%.*s' is not an option of a requirements file",
                             SLICE_ARGS(slice_head(*option, 40)));
    if (value->size == 0 && !next_argument(rest, value))
        return FAIL_LOCKFILE(reader, "%.*s lacks its value", SLICE_ARGS(*option));
    if (slice_strip_prefix(value, "\"") || slice_strip_prefix(value, "'"))
        value->size -= value->size > 0;
    return 1;
}

/* Of the options after a requirement, pip heeds only the hashes and those for the build. */
static int read_hash_options(struct lockfile_reader *reader, struct slice options)
{
    struct slice option, value;
    int status;

    while ((status = next_option(reader, &options, &option, &value)) > 0)
        if (slice_is(option, "--hash") && lockfile_add_checksums(reader, value) < 0)
            return -EINVAL;
    return status;
}

/* As in pip, the options begin at the first word that starts with a hyphen. */
static struct slice find_options(struct slice statement)
{
    for (struct slice rest = statement, word; slice_next_word(&rest, &word); statement = rest)
        if (slice_starts_with(word, "-"))
            break;
    return statement;
}

bool pypi_is_local(struct slice target)
{
    return slice_starts_with(target, "file:") ||
           (!slice_contains(target, "://") && !slice_starts_with(target, "git+"));
}

/* A requirement that is a URL or a path. A URL may end in a hash, such as "#sha256=HEX". */
static int read_link(struct lockfile_reader *reader, struct slice name, struct slice target,
                     struct slice options)
{
    struct slice fragment = {0};

    if (pypi_is_local(target)) {
        lockfile_add_remark(reader, SLICE("a local project"),
                            "is installed, and other lines must pin its dependencies");
        return 0;
    }

    const int status = lockfile_add_url(reader, name, target);
    if (status <= 0)
        return status;
    slice_cut(target, '#', NULL, &fragment);
    slice_strip_suffix(&fragment, ";");
    for (struct slice part; slice_next(&fragment, '&', &part);)
        if ((slice_starts_with(part, "sha") || slice_starts_with(part, "md5=")) &&
            lockfile_add_checksums(reader, part) < 0)
            return -EINVAL;
    return read_hash_options(reader, options);
}

static int read_requirement(struct lockfile_reader *reader, struct slice statement)
{
    struct requirements_state *state = reader->state;
    const struct slice options = find_options(statement);
    const struct slice written = slice_head(statement, statement.size - options.size);
    const struct python_requirement requirement = pypi_parse_requirement(written);
    const struct package_name name = ecosystem_normalise(ECOSYSTEM_PYPI, requirement.name);
    struct slice version = requirement.versions, first = {0};

    slice_next_word(&(struct slice){written.data, written.size}, &first);
    if (slice_is(first, "@EXPLICIT"))
        return FAIL_LOCKFILE(reader, "this is a list of conda's; use a conda-lock.yml instead");
    if (requirement.url.size > 0 && name.text[0])
        return read_link(reader, requirement.name, requirement.url, options);
    if (slice_starts_with(first, ".") || slice_contains(first, "/") ||
        slice_starts_with(first, "file:") || slice_ends_with(first, ".whl") ||
        slice_ends_with(first, ".tar.gz"))
        return read_link(reader, SLICE(""), first, options);
    if ((slice_strip_prefix(&version, "===") || slice_strip_prefix(&version, "==")) &&
        package_version_is_valid(slice_trim(version))) {
        json_object_set_new(state->pinned, name.text, json_true());
        return lockfile_add_pin(reader, requirement.name, slice_trim(version)) < 0
                   ? -EINVAL
                   : read_hash_options(reader, options);
    }

    const int status = FAIL_LOCKFILE(reader, "'%.*s' is not pinned; write NAME==VERSION",
                                     SLICE_ARGS(slice_head(written, 100)));
    /* A hash on such a line would be lost, even if a constraint pins the version. */
    if (!name.text[0] || slice_contains(options, "--ha"))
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

    if (name.size == 0 || slice_contains(name, "://"))
        return FAIL_LOCKFILE(reader, "only a local file can be included; download it beside this");
    state->is_constraints = is_constraints;

    const int status = lockfile_include(reader, name, false, read_file);
    state->is_constraints = outer_is_constraints;
    return status;
}

static int apply_option(struct lockfile_reader *reader, struct slice option, struct slice value)
{
    if (slice_is_among(option, "-r --requirement"))
        return include(reader, value, false);
    if (slice_is_among(option, "-c --constraint"))
        return include(reader, value, true);
    if (slice_is_among(option, "-e --editable"))
        return read_link(reader, SLICE(""), value, SLICE(""));
    /* pip would ignore this line, and the previous pin would silently lose its hash. */
    if (slice_is(option, "--hash"))
        return FAIL_LOCKFILE(reader, "this hash has no package; end the line before with \\");
    if (slice_is_among(option, OPTIONS_WITH_HOST))
        lockfile_add_remark(reader, option,
                            "names a source, which must be a listed registry or an allowed host");
    return 0;
}

static int read_options(struct lockfile_reader *reader, struct slice statement)
{
    struct slice option, value;
    int status;

    while ((status = next_option(reader, &statement, &option, &value)) > 0) {
        if (apply_option(reader, option, value) < 0)
            return -EINVAL;
        /* An environment marker may follow an editable project. */
        if (slice_ends_with(value, ";") || slice_starts_with(slice_trim(statement), ";"))
            statement = find_options(statement);
    }
    return status;
}

static int read_file(struct lockfile_reader *reader, struct slice text)
{
    CLEANUP(buffer_free) struct buffer statement = BUFFER_UP_TO(LOCKFILE_SIZE_MAX + 1);

    for (unsigned count; next_statement(&text, &count, &statement); reader->line += count) {
        const struct slice words = slice_trim(buffer_slice(&statement));
        if (words.size > 0 &&
            (slice_starts_with(words, "-") ? read_options : read_requirement)(reader, words) < 0)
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
