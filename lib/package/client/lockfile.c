#include "lib/package/client/lockfile.h"

#include <limits.h>
#include <sys/stat.h>

#include "lib/base/text.h"
#include "lib/formats/glob.h"
#include "lib/package/client/client.h"
#include "lib/package/layout.h"

enum {
    FILES_MAX = 64,
    DEPTH_MAX = 8, /* of files that include each other */
    REMARKS_MAX = 20,
};

void lockfile_set_ecosystem(struct lockfile_reader *reader, enum ecosystem ecosystem)
{
    if (ecosystem != reader->ecosystem)
        buffer_format(reader->pins, "\n%s", ecosystem_describe(ecosystem)->name);
    reader->ecosystem = ecosystem;
    reader->ecosystems |= 1U << ecosystem;
}

int lockfile_add_pin(struct lockfile_reader *reader, struct slice name, struct slice version)
{
    if (!pin_is_valid(reader->ecosystem, name, version))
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
    return reader->pins->failed ? FAIL_LOCKFILE(reader, "it pins too many files") : 0;
}

int lockfile_json_hash(struct lockfile_reader *reader, const json_t *value, struct slice *text)
{
    *text = json_slice(value);
    return value && !json_is_string(value) ? FAIL_LOCKFILE(reader, "a hash must be a string") : 0;
}

int lockfile_yaml_hash(struct lockfile_reader *reader, const struct yaml_node *value,
                       struct slice *text)
{
    *text = value && value->kind == NODE_SCALAR ? value->text : SLICE("");
    return value && value->first ? FAIL_LOCKFILE(reader, "a hash must be a string") : 0;
}

int lockfile_add_checksum(struct lockfile_reader *reader, enum checksum_kind kind,
                          struct slice value)
{
    char named[2 * sizeof(struct checksum_text)];

    TEXT_FORMAT(named, "%s:%.*s", checksum_name(kind), SLICE_ARGS(value));
    return value.size > 0 ? lockfile_add_checksums(reader, slice_of(named)) : 0;
}

int lockfile_add_tool(struct lockfile_reader *reader, struct slice name, struct slice range)
{
    if (!tool_is_valid(reader->ecosystem, name, range))
        return FAIL_LOCKFILE(reader, "'%.*s' and '%.*s' are not a build tool and its versions",
                             SLICE_ARGS(slice_head(name, 200)), SLICE_ARGS(slice_head(range, 100)));
    buffer_format(reader->pins, "\n#tool %.*s %.*s", SLICE_ARGS(name), SLICE_ARGS(range));
    return 0;
}

void lockfile_add_remark(struct lockfile_reader *reader, struct slice subject, const char *remark)
{
    char text[KIB], printable[sizeof(text)];

    if (++reader->remark_count > REMARKS_MAX)
        return;
    TEXT_FORMAT(text, "%s:%u: %.*s %s", reader->path, lockfile_line(reader),
                SLICE_ARGS(slice_head(subject, 100)), remark);
    text_copy_printable(printable, sizeof(printable), slice_of(text));
    buffer_format(reader->pins, "\n#remark %s", printable);
}

int lockfile_add_url(struct lockfile_reader *reader, struct slice name, struct slice url)
{
    struct layout_match match;

    if (layout_recognise_url(url, reader->ecosystem, &match))
        return lockfile_add_pin(reader, slice_of(match.name), slice_of(match.version)) < 0 ? -EINVAL
                                                                                           : 1;
    /* The name is left out if it could be a URL, which may hold a token. */
    lockfile_add_remark(reader,
                        name.size > 0 && !slice_contains(name, ":") ? name : SLICE("a package"),
                        "does not come from a registry, so only network rules apply to it");
    return 0;
}

int lockfile_parse_json(struct lockfile_reader *reader, struct slice text, json_t **root)
{
    json_error_t json_error;

    reader->json = text;
    if ((*root = json_parse(text, &json_error)))
        return 0;
    reader->line = (unsigned)MAX(json_error.line, 1);
    return FAIL_LOCKFILE(reader, "this is not valid JSON: %s", json_error.text);
}

unsigned lockfile_line(const struct lockfile_reader *reader)
{
    char quoted[KIB];
    unsigned number = 1;

    if (!reader->key)
        return reader->line;
    TEXT_FORMAT(quoted, "\"%s\": {", reader->key);
    for (struct slice rest = reader->json, line; slice_next(&rest, '\n', &line); number++)
        if (slice_contains(line, quoted))
            return number;
    return 1;
}

static int load(const struct lockfile_source *source, const char *path, struct buffer *text,
                struct error *error)
{
    const json_t *given = json_object_get(source->texts, path);

    if (!given && source->reads_disk)
        return yaml_read_file_up_to(path, LOCKFILE_SIZE_MAX, text, error);
    if (!given)
        return FAIL(error, -ENOENT, "the text of %s is not in policy.files", path);
    *text = BUFFER_UP_TO(LOCKFILE_SIZE_MAX);
    buffer_add(text, json_slice(given));
    return text->failed ? FAIL(error, -EFBIG, "%s is too large", path) : 0;
}

static struct slice without_byte_order_mark(struct slice text)
{
    slice_strip_prefix(&text, UTF8_BYTE_ORDER_MARK);
    return text;
}

static void add_file(struct lockfile_reader *reader, const char *path)
{
    char printable[PATH_MAX];

    text_copy_printable(printable, sizeof(printable), slice_of(path));
    buffer_format(reader->pins, "\n#file %s", printable);
}

int lockfile_include(struct lockfile_reader *reader, struct slice name, bool is_optional,
                     lockfile_function *read)
{
    CLEANUP(buffer_free) struct buffer text = {0};
    struct slice directory = {0};
    char path[PATH_MAX];
    struct stat info;

    if (!slice_starts_with(name, "/") &&
        slice_cut_last(slice_of(reader->path), '/', &directory, NULL))
        directory.size++;
    slice_strip_prefix(&name, "./");
    TEXT_FORMAT(path, "%.*s%.*s", SLICE_ARGS(directory), SLICE_ARGS(name));
    if (reader->depth == DEPTH_MAX)
        return FAIL_LOCKFILE(reader, "files include each other in a circle, or more than %d deep",
                             DEPTH_MAX);
    if (++reader->file_count > FILES_MAX)
        return FAIL_LOCKFILE(reader, "more than %d files are included", FILES_MAX);
    /* A missing file is listed too, because whoever creates it changes the pins. */
    if (reader->source->reads_disk || json_object_get(reader->source->texts, path))
        add_file(reader, path);
    if (reader->source->reads_disk && stat(path, &info) == 0 && !S_ISREG(info.st_mode))
        return FAIL_LOCKFILE(reader, "%s is not a regular file", path);

    int status = load(reader->source, path, &text, reader->error);
    if (status == -ENOENT && is_optional)
        return 0;
    if (status < 0)
        return FAIL_CONTEXT(reader->error, -EINVAL, "%s:%u", reader->path, reader->line);
    reader->included_size += buffer_size(&text);
    if (reader->included_size > LOCKFILE_SIZE_MAX)
        return FAIL_LOCKFILE(reader, "the included files have more than %zu MiB in all",
                             LOCKFILE_SIZE_MAX / MIB);

    const struct lockfile_reader outer = *reader;
    reader->path = path;
    reader->line = 1;
    reader->depth++;
    status = read(reader, without_byte_order_mark(buffer_slice(&text)));
    reader->path = outer.path;
    reader->line = outer.line;
    reader->depth--;
    return status;
}

/* Describes an unknown file name, with a list like "a, b or c" of the usual names. */
static int fail_unknown_format(const char *path, struct error *error)
{
    char storage[sizeof(error->text)];
    struct buffer names = BUFFER_IN(storage);
    const char *last = NULL;

    for (enum ecosystem ecosystem = 0; ecosystem < ECOSYSTEM_COUNT; ecosystem++) {
        for (const struct lockfile_format *format = package_client_for(ecosystem)->lockfiles;
             format && format->names; format++) {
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
             format && format->names; format++) {
            if (glob_matches(slice_of(format->names), slice_of(path))) {
                *found = format;
                return ecosystem;
            }
        }
    }
    return fail_unknown_format(path, error);
}

/* The policy does not name the project's file, so a fault in it only leaves its tools out. */
static void add_build_tools(struct lockfile_reader *reader, enum ecosystem ecosystem)
{
    const struct package_client *client = package_client_for(ecosystem);
    char cause[sizeof(reader->error->text)];

    if (!client->project_file)
        return;
    lockfile_set_ecosystem(reader, ecosystem);
    if (lockfile_include(reader, slice_of(client->project_file), true, client->read_tools) == 0)
        return;
    text_copy_printable(cause, sizeof(cause), slice_of(reader->error->text));
    buffer_format(reader->pins, "\n#remark %s; build tools may be refused", cause);
}

static int parse(const char *path, struct slice text, const struct lockfile_source *source,
                 struct buffer *pins, struct error *error)
{
    const struct lockfile_format *format = NULL;
    const int ecosystem = find_format(path, &format, error);
    if (ecosystem < 0)
        return ecosystem;

    struct lockfile_reader reader = {.path = path,
                                     .ecosystem = (enum ecosystem)ecosystem,
                                     .line = 1,
                                     .pins = pins,
                                     .error = error,
                                     .source = source,
                                     .ecosystems = 1U << ecosystem};
    text = without_byte_order_mark(text);
    if (slice_trim(text).size == 0)
        return FAIL_LOCKFILE(&reader, "the lockfile is empty");
    buffer_add_text(pins, ecosystem_describe(reader.ecosystem)->name);
    if (format->read(&reader, text) < 0)
        return -EINVAL;
    reader.key = NULL;
    reader.line = 1;
    for (enum ecosystem each = 0; each < ECOSYSTEM_COUNT; each++)
        if (reader.ecosystems >> each & 1)
            add_build_tools(&reader, each);
    if (reader.remark_count > REMARKS_MAX)
        buffer_format(pins, "\n#remark %u more lines like those above give no pin",
                      reader.remark_count - REMARKS_MAX);
    return pins->failed ? FAIL(error, -EINVAL, "%s pins too many packages", path) : 0;
}

int lockfile_parse(const char *path, struct slice text, struct buffer *pins, struct error *error)
{
    return parse(path, text, &(struct lockfile_source){0}, pins, error);
}

int lockfile_read_from(const char *path, const struct lockfile_source *source, struct buffer *pins,
                       struct error *error)
{
    CLEANUP(buffer_free) struct buffer text = {0};
    const struct lockfile_format *format;

    if (find_format(path, &format, error) < 0 || load(source, path, &text, error) < 0)
        return -EINVAL;
    return parse(path, buffer_slice(&text), source, pins, error);
}

int lockfile_read(const char *path, struct buffer *pins, struct error *error)
{
    return lockfile_read_from(path, &(struct lockfile_source){.reads_disk = true}, pins, error);
}
