#include "lib/package/lockfile.h"

#include "lib/base/text.h"
#include "lib/config/yaml.h"
#include "lib/package/client/client.h"

static const struct format {
    const char *suffix;
    enum ecosystem ecosystem;
    lockfile_reader *read;
} formats[] = {
    {"uv.lock", ECOSYSTEM_PYPI, read_toml_lock},
    {"poetry.lock", ECOSYSTEM_PYPI, read_toml_lock},
    {".txt", ECOSYSTEM_PYPI, read_requirements},
    {"requirements.lock", ECOSYSTEM_PYPI, read_requirements},
    {"package-lock.json", ECOSYSTEM_NPM, read_package_lock},
    {"npm-shrinkwrap.json", ECOSYSTEM_NPM, read_package_lock},
    {"pnpm-lock.yaml", ECOSYSTEM_NPM, read_pnpm_lock},
    {"yarn.lock", ECOSYSTEM_NPM, read_yarn_lock},
    {"Cargo.lock", ECOSYSTEM_CARGO, read_toml_lock},
    {".sum", ECOSYSTEM_GO, read_go_sum},
};

static bool is_pin(enum ecosystem ecosystem, struct slice name, struct slice version)
{
    slice_strip_suffix(&version, LOCKFILE_DESCRIPTION_SUFFIX);
    return ecosystem_normalise(ecosystem, name).text[0] && package_version_is_valid(version);
}

int reading_pin(struct reading *reading, struct slice name, struct slice version)
{
    if (!is_pin(reading->ecosystem, name, version))
        return FAIL_READING(reading, "'%.*s' and '%.*s' are not a package's name and its version",
                            SLICE_ARGS(slice_head(name, 200)),
                            SLICE_ARGS(slice_head(version, 100)));
    buffer_format(reading->pins, "\n%.*s %.*s", SLICE_ARGS(name), SLICE_ARGS(version));
    return 0;
}

int reading_add_checksums(struct reading *reading, struct slice words)
{
    for (struct slice word; slice_next_word(&words, &word);) {
        struct checksums sums = {0};
        if (!checksums_add_named(&sums, word))
            return FAIL_READING(reading, "'%.*s' is not a whole hash of a known kind",
                                SLICE_ARGS(slice_head(word, 150)));
        buffer_format(reading->pins, " %s",
                      checksums_format(&sums, checksum_strongest(sums.kinds)).text);
    }
    return 0;
}

static const struct format *find_format(const char *path, struct error *error)
{
    for (size_t i = 0; i < ARRAY_SIZE(formats); i++)
        if (slice_ends_with(slice_of(path), formats[i].suffix))
            return &formats[i];
    error_format(error,
                 "%s is not named as a lockfile is: requirements.txt, uv.lock, poetry.lock, "
                 "package-lock.json, pnpm-lock.yaml, yarn.lock, Cargo.lock or go.sum",
                 path);
    return NULL;
}

int lockfile_parse(const char *path, struct slice text, struct buffer *pins, struct error *error)
{
    const struct format *format = find_format(path, error);
    if (!format)
        return -EINVAL;

    struct reading reading = {path, format->ecosystem, 1, pins, error};
    slice_strip_prefix(&text, UTF8_BYTE_ORDER_MARK);
    if (slice_trim(text).size == 0)
        return FAIL_READING(&reading, "the lockfile is empty");
    buffer_add_text(pins, ecosystem_describe(format->ecosystem)->name);
    if (format->read(&reading, text) < 0)
        return -EINVAL;
    return pins->failed ? FAIL(error, -EINVAL, "%s pins too many packages", path) : 0;
}

int lockfile_read(const char *path, struct buffer *pins, struct error *error)
{
    CLEANUP(buffer_free) struct buffer text = {0};

    return !find_format(path, error) ||
                   yaml_read_file_up_to(path, LOCKFILE_SIZE_MAX, &text, error) < 0
               ? -EINVAL
               : lockfile_parse(path, buffer_slice(&text), pins, error);
}

int pins_take_ecosystem(struct slice *rest)
{
    struct slice line = {0};

    slice_next(rest, '\n', &line);
    return ecosystem_find(line);
}

int pins_next(struct slice *rest, enum ecosystem ecosystem, struct pin *pin)
{
    if (!slice_next(rest, '\n', &pin->checksums))
        return 0;
    slice_next_word(&pin->checksums, &pin->name);
    slice_next_word(&pin->checksums, &pin->version);
    pin->part = slice_strip_suffix(&pin->version, LOCKFILE_DESCRIPTION_SUFFIX) ? PART_DESCRIPTION
                                                                               : PART_CODE;
    for (struct slice words = pin->checksums, word; slice_next_word(&words, &word);)
        if (!checksums_add_named(&(struct checksums){0}, word))
            return -EINVAL;
    return is_pin(ecosystem, pin->name, pin->version) ? 1 : -EINVAL;
}
