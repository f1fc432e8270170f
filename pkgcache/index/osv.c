#include "pkgcache/index/osv.h"

#include <archive.h>
#include <archive_entry.h>

#include "lib/base/file.h"

#define RECORD_MAX (16 * MIB)
#define RECORDS_SIZE_MAX (64 * GIB)
#define READ_SIZE (64 * KIB)

enum {
    EVENTS_MAX = 1024 /* in one range */
};

struct osv_transform {
    struct transform transform;
    unsigned feed;
    int archive;
};

static enum severity rate_word(struct slice word)
{
    for (enum severity each = SEVERITY_LOW; each < SEVERITY_MALWARE; each++)
        if (slice_is_nocase(word, severity_name(each)))
            return each;
    if (slice_is_nocase(word, "moderate"))
        return SEVERITY_MEDIUM;
    if (slice_is_nocase(word, "unimportant") || slice_is_nocase(word, "negligible"))
        return SEVERITY_LOW;
    return SEVERITY_NONE;
}

static bool lists_word(const json_t *list, const char *start, bool is_exact)
{
    const json_t *word;
    size_t i;

    json_array_foreach(list, i, word)
        if ((is_exact ? slice_is : slice_starts_with)(json_slice(word), start))
            return true;
    return false;
}

/*
 * Rates a record, or one affected package in it. The publisher's own rating overrides any CVSS
 * vector.
 */
static enum severity rate(const json_t *part)
{
    const json_t *specific = json_object_get(part, "database_specific"), *score;
    enum severity by_word = rate_word(slice_of(json_text(specific, "severity"))),
                  by_vector = SEVERITY_NONE;
    size_t i;

    if (slice_starts_with(slice_of(json_text(part, "id")), "MAL-") ||
        lists_word(json_object_get(part, "aliases"), "MAL-", false) ||
        lists_word(json_object_get(specific, "cwe_ids"), "CWE-506", true) ||
        lists_word(json_object_get(specific, "categories"), "malicious", true))
        return SEVERITY_MALWARE;
    by_word =
        MAX(by_word,
            rate_word(slice_of(json_text(json_object_get(part, "ecosystem_specific"), "urgency"))));
    json_array_foreach(json_object_get(part, "severity"), i, score) {
        by_word = MAX(by_word, rate_word(slice_of(json_text(score, "score"))));
        by_vector = MAX(by_vector, cvss_rate(slice_of(json_text(score, "score"))));
    }
    return by_word != SEVERITY_NONE ? by_word : by_vector;
}

struct osv_event {
    char mark;
    struct slice version;
};

static bool comes_before(version_order *compare, struct slice a, struct slice b)
{
    return !slice_is(b, "0") && (slice_is(a, "0") || compare(a, b) < 0);
}

/* Sorts a range's events. A range with too many events is taken to cover every version. */
static void add_range(const json_t *range, version_order *compare, struct buffer *out)
{
    static const char *const kinds[] = {"introduced", "fixed", "last_affected"};
    static const char marks[] = {MARK_INTRODUCED, MARK_FIXED, MARK_LAST_AFFECTED};
    struct osv_event events[EVENTS_MAX];
    const json_t *event;
    size_t count = 0, i;

    if (strcmp(json_text(range, "type"), "GIT") == 0)
        return;
    json_array_foreach(json_object_get(range, "events"), i, event) {
        for (size_t kind = 0; kind < ARRAY_SIZE(kinds) && count < EVENTS_MAX; kind++) {
            const struct slice version = slice_trim(slice_of(json_text(event, kinds[kind])));
            size_t position = count;
            if (version.size == 0)
                continue;
            for (count++;
                 position > 0 && comes_before(compare, version, events[position - 1].version);
                 position--)
                events[position] = events[position - 1];
            events[position] = (struct osv_event){marks[kind], version};
        }
    }
    buffer_format(out, "%c ", MARK_RANGE);
    for (i = 0; i < count && count < EVENTS_MAX; i++)
        buffer_format(out, "%c%.*s ", events[i].mark, SLICE_ARGS(events[i].version));
    if (count == EVENTS_MAX)
        buffer_format(out, "%c0 ", MARK_INTRODUCED);
}

static void add_affected(struct transform *transform, struct advisory advisory,
                         const json_t *affected)
{
    CLEANUP(buffer_free) struct buffer events = BUFFER_UP_TO(RECORD_MAX), value = events;
    const struct package_name name = ecosystem_normalise(
        transform->ecosystem, slice_of(json_text(json_object_get(affected, "package"), "name")));
    const json_t *each;
    size_t i;

    json_array_foreach(json_object_get(affected, "versions"), i, each)
        if (package_version_is_valid(json_slice(each)))
            buffer_format(&events, "%c%s ", MARK_LISTED, json_string_value(each));
    json_array_foreach(json_object_get(affected, "ranges"), i, each)
        add_range(each, ecosystem_describe(transform->ecosystem)->compare, &events);
    advisory.events = buffer_slice(&events);
    advisory_pack(&advisory, &value);
    transform->out.text.failed |= events.failed || value.failed;
    if (name.text[0])
        keyed_add(&transform->writer, slice_of(name.text), buffer_slice(&value),
                  &transform->out.text);
}

void osv_add_record(struct transform *transform, unsigned feed, const json_t *record)
{
    const enum severity overall = rate(record);
    const json_t *affected;
    size_t i;

    if (json_text(record, "withdrawn")[0])
        return;
    transform->ecosystem = feed_ecosystem(feed);
    json_array_foreach(json_object_get(record, "affected"), i, affected) {
        const enum severity own = overall == SEVERITY_MALWARE ? overall : rate(affected);
        const struct advisory advisory = {
            .id = slice_of(json_text(record, "id")),
            .summary = slice_of(json_text(record, "summary")),
            .severity = own != SEVERITY_NONE ? own : MAX(overall, SEVERITY_LOW),
            .distribution = slice_of(json_text(json_object_get(affected, "package"), "ecosystem")),
        };
        struct slice ecosystem = advisory.distribution;
        slice_cut(ecosystem, ':', &ecosystem, NULL);
        if (slice_is(ecosystem, feed_name(feed)))
            add_affected(transform, advisory, affected);
    }
}

static void release_reader(struct archive **reader)
{
    archive_read_free(*reader);
}

static json_t *read_record(struct archive *reader, struct buffer *text)
{
    la_ssize_t got = 1;

    buffer_clear(text);
    for (char *room; got > 0 && (room = buffer_reserve(text, READ_SIZE));) {
        got = archive_read_data(reader, room, READ_SIZE);
        buffer_commit(text, (size_t)MAX(got, 0));
    }
    return got == 0 && buffer_size(text) > 0
               ? json_parse_as(buffer_slice(text), JSON_ALLOW_NUL, NULL)
               : NULL;
}

/*
 * One unreadable record fails the whole archive, because that record could be the one that matters.
 */
static int compile_archive(struct transform *transform, struct error *error)
{
    const struct osv_transform *compilation =
        CONTAINER_OF(transform, struct osv_transform, transform);
    CLEANUP(release_reader) struct archive *reader = archive_read_new();
    CLEANUP(buffer_free) struct buffer text = BUFFER_UP_TO(RECORD_MAX);
    struct archive_entry *entry;
    uint64_t total = 0;

    if (!reader || archive_read_support_format_zip_seekable(reader) != ARCHIVE_OK)
        return FAIL_MEMORY(error);

    int status = archive_read_open_fd(reader, compilation->archive, READ_SIZE);
    while (status == ARCHIVE_OK &&
           (status = archive_read_next_header(reader, &entry)) == ARCHIVE_OK) {
        const struct slice name = slice_of(archive_entry_pathname(entry));
        if (!slice_ends_with(name, ".json") || slice_starts_with(name, "__MACOSX/"))
            continue;

        CLEANUP(json_release) json_t *record = read_record(reader, &text);
        if (!json_text(record, "id")[0] || (total += buffer_size(&text)) > RECORDS_SIZE_MAX)
            return FAIL(error, -EBADMSG, "%.*s in it is too large, or not an OSV record",
                        SLICE_ARGS(slice_head(name, 80)));
        osv_add_record(transform, compilation->feed, record);
        if (!sink_drain(&transform->out))
            return -EFBIG;
    }
    if (status != ARCHIVE_EOF || total == 0)
        return FAIL(error, -EBADMSG, "it is not a whole zip of OSV records");
    return catalog_finish(transform, 0);
}

static void release(struct transform *transform)
{
    fd_close(&CONTAINER_OF(transform, struct osv_transform, transform)->archive);
}

struct transform *osv_prepare(unsigned feed, int archive)
{
    struct osv_transform *compilation = malloc(sizeof(*compilation));

    if (!compilation) {
        fd_close(&archive);
        return NULL;
    }
    transform_init(&compilation->transform, compile_archive);
    compilation->transform.release = release;
    compilation->feed = feed;
    compilation->archive = archive;
    return &compilation->transform;
}
