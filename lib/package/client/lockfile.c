#include "lib/package/client/lockfile.h"

#include "lib/base/text.h"
#include "lib/formats/yaml.h"
#include "lib/package/client/client.h"

static bool is_pin(enum ecosystem ecosystem, struct slice name, struct slice version)
{
    slice_strip_suffix(&version, LOCKFILE_DESCRIPTION_SUFFIX);
    return ecosystem_normalise(ecosystem, name).text[0] && package_version_is_valid(version);
}

int lockfile_add_pin(struct lockfile_reader *reader, struct slice name, struct slice version)
{
    if (!is_pin(reader->ecosystem, name, version))
        return FAIL_LOCKFILE(reader, "'%.*s' and '%.*s' are not a package's name and its version",
                             SLICE_ARGS(slice_head(name, 200)),
                             SLICE_ARGS(slice_head(version, 100)));
    buffer_format(reader->pins, "\n%.*s %.*s", SLICE_ARGS(name), SLICE_ARGS(version));
    return 0;
}

int lockfile_add_checksums(struct lockfile_reader *reader, struct slice words)
{
    for (struct slice word; slice_next_word(&words, &word);) {
        struct checksums sums = {0};
        if (!checksums_add_named(&sums, word))
            return FAIL_LOCKFILE(reader, "'%.*s' is not a whole hash of a known kind",
                                 SLICE_ARGS(slice_head(word, 150)));
        buffer_format(reader->pins, " %s",
                      checksums_format(&sums, checksum_strongest(sums.kinds)).text);
    }
    return 0;
}

/* Describes an unknown file name, with a list like "a, b or c" of the usual names. */
static int fail_unknown_format(const char *path, struct error *error)
{
    char storage[sizeof(error->text)];
    struct buffer names = BUFFER_IN(storage);
    const char *last = NULL;

    for (enum ecosystem ecosystem = 0; ecosystem < ECOSYSTEM_COUNT; ecosystem++) {
        for (const struct lockfile_format *format = package_client_for(ecosystem)->lockfiles;
             format && format->suffix; format++) {
            if (!format->usual_name)
                continue;
            if (last)
                buffer_format(&names, "%s%s", buffer_size(&names) > 0 ? ", " : "", last);
            last = format->usual_name;
        }
    }
    return FAIL(error, -EINVAL, "%s is not named as a lockfile is: %.*s or %s", path,
                SLICE_ARGS(buffer_slice(&names)), last ? last : "");
}

/* Returns the format's ecosystem. */
static int find_format(const char *path, const struct lockfile_format **found, struct error *error)
{
    for (int ecosystem = 0; ecosystem < ECOSYSTEM_COUNT; ecosystem++) {
        for (const struct lockfile_format *format =
                 package_client_for((enum ecosystem)ecosystem)->lockfiles;
             format && format->suffix; format++) {
            if (slice_ends_with(slice_of(path), format->suffix)) {
                *found = format;
                return ecosystem;
            }
        }
    }
    return fail_unknown_format(path, error);
}

int lockfile_parse(const char *path, struct slice text, struct buffer *pins, struct error *error)
{
    const struct lockfile_format *format = NULL;
    const int ecosystem = find_format(path, &format, error);
    if (ecosystem < 0)
        return ecosystem;

    struct lockfile_reader reader = {path, (enum ecosystem)ecosystem, 1, pins, error};
    slice_strip_prefix(&text, UTF8_BYTE_ORDER_MARK);
    if (slice_trim(text).size == 0)
        return FAIL_LOCKFILE(&reader, "the lockfile is empty");
    buffer_add_text(pins, ecosystem_describe(reader.ecosystem)->name);
    if (format->read(&reader, text) < 0)
        return -EINVAL;
    return pins->failed ? FAIL(error, -EINVAL, "%s pins too many packages", path) : 0;
}

int lockfile_read(const char *path, struct buffer *pins, struct error *error)
{
    CLEANUP(buffer_free) struct buffer text = {0};
    const struct lockfile_format *format;

    if (find_format(path, &format, error) < 0 ||
        yaml_read_file_up_to(path, LOCKFILE_SIZE_MAX, &text, error) < 0)
        return -EINVAL;
    return lockfile_parse(path, buffer_slice(&text), pins, error);
}

int pin_list_take_ecosystem(struct slice *rest)
{
    struct slice line = {0};

    slice_next(rest, '\n', &line);
    return ecosystem_find(line);
}

int pin_list_next(struct slice *rest, enum ecosystem ecosystem, struct lockfile_pin *pin)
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
