/* yarn.lock, of Yarn 1 and of its successors. */
#include "lib/package/ecosystems/npm/lockfiles.h"

struct yarn_entry {
    unsigned line;
    struct slice request, version;
    struct slice resolved, integrity; /* Yarn 1 */
    struct slice resolution;          /* Yarn 2 and later */
};

static struct slice unquote(struct slice text)
{
    text = slice_trim(text);
    slice_strip_prefix(&text, "\"");
    slice_strip_suffix(&text, "\"");
    return text;
}

/*
 * Yarn 2 and later hash an archive that they build themselves, so their entries pin only the
 * version. A patch applies to a package that has an entry of its own.
 */
static int finish_later_entry(struct lockfile_reader *reader, const struct yarn_entry *entry)
{
    struct slice name, source;

    if (!npm_cut_name(entry->resolution, &name, &source))
        return FAIL_LOCKFILE(reader, "its resolution is not NAME@SOURCE");
    if (slice_starts_with(source, "patch:"))
        return 0;
    return npm_add_dependency(
        reader, name, slice_starts_with(source, "npm:") ? entry->version : source, SLICE(""));
}

/* Whether `resolutions` has replaced a range by a repository, or by an archive of one. */
static bool is_redirected(const struct yarn_entry *entry, struct slice fragment)
{
    return slice_starts_with(entry->resolved, "git") || slice_contains(entry->resolved, ".git#") ||
           (entry->resolved.size > 0 && fragment.size + entry->integrity.size == 0 &&
            !slice_ends_with(entry->resolved, ".tgz"));
}

static int finish_entry(struct lockfile_reader *reader, const struct yarn_entry *entry)
{
    struct slice name = entry->request, range = {0}, fragment = {0};

    reader->line = entry->line;
    if (entry->line == 0 || slice_is(name, "__metadata"))
        return 0;
    if (entry->resolution.size > 0)
        return finish_later_entry(reader, entry);
    npm_cut_name(entry->request, &name, &range);
    if (slice_strip_prefix(&range, "npm:") && !npm_cut_name(range, &name, &range)) {
        name = range; /* an alias with no range */
        range.size = 0;
    }
    slice_cut_last(entry->resolved, '#', NULL, &fragment);

    struct slice source = entry->version;
    if (slice_contains(range, ":") || slice_contains(range, "/"))
        source = range;
    else if (is_redirected(entry, fragment))
        source = entry->resolved;

    const int status = npm_add_dependency(reader, name, source, entry->integrity);
    return status <= 0 ? status : lockfile_add_checksum(reader, CHECKSUM_SHA1, fragment);
}

static void read_field(struct slice line, struct yarn_entry *entry)
{
    struct slice key;

    slice_next_word(&line, &key);
    slice_strip_suffix(&key, ":");
    if (slice_is(key, "version"))
        entry->version = unquote(line);
    else if (slice_is(key, "resolved"))
        entry->resolved = unquote(line);
    else if (slice_is(key, "resolution"))
        entry->resolution = unquote(line);
    else if (slice_is(key, "integrity"))
        entry->integrity = unquote(line);
}

int npm_read_yarn_lock(struct lockfile_reader *reader, struct slice text)
{
    struct yarn_entry entry = {0};
    struct slice line;

    for (unsigned number = 1; slice_next(&text, '\n', &line); number++) {
        struct slice header = slice_trim(line);
        if (header.size == 0 || header.data[0] == '#' || slice_starts_with(line, "    "))
            continue;
        if (slice_starts_with(line, "  ") && entry.line > 0) {
            read_field(line, &entry);
            continue;
        }
        /* YAML writes a very long key as "? KEY", and starts the next line with ": ". */
        if (slice_strip_prefix(&header, ": ") && entry.line > 0) {
            read_field(header, &entry);
            continue;
        }
        if (slice_is(header, ":"))
            continue;
        reader->line = number;
        if (!(slice_strip_prefix(&header, "? ") || slice_strip_suffix(&header, ":")) ||
            line.data[0] == ' ')
            return FAIL_LOCKFILE(reader, "expected a package here, such as 'left-pad@^1.0.0:'");
        if (finish_entry(reader, &entry) < 0)
            return -EINVAL;
        slice_cut(header, ',', &header, NULL);
        entry = (struct yarn_entry){number, .request = unquote(header)};
    }
    return finish_entry(reader, &entry);
}
