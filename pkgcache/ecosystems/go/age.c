/*
 * The time in a .info is the commit's, which the author chooses. Two other sources each give a time
 * by which the version existed, and the earliest of those counts as its publication:
 *
 * - The checksum database numbers its records in order, but gives no times. Its index lists
 *   versions with times, but cannot be searched by name. So a few entries from just before the
 *   min_age limit are looked up: a version with a lower number than theirs is older than they are.
 * - The zip's Last-Modified, unless the proxy has only copied the commit's time into it.
 */
#include "pkgcache/ecosystems/go/age.h"

#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "lib/package/ecosystems/go/escape.h"
#include "pkgcache/ecosystems/go/database.h"
#include "pkgcache/ecosystems/go/module.h"

#define SECOND_US UINT64_C(1000000)
#define SAMPLE_INTERVAL_US (3600 * SECOND_US) /* all requests in this time share one sample */
#define SAMPLE_MARGIN_US (600 * SECOND_US)    /* so that a sample ends before the limit */
#define SAMPLE_TEXT_MAX (64 * KIB)

enum {
    SAMPLE_SIZE = 9
};

/* Every record up to `number` had been made by `time_us`. */
struct log_position {
    uint64_t number, time_us;
};

bool go_version_locate(struct go_version *files, const struct request_run *run,
                       const char *escaped_name, struct slice version)
{
    if (!go_escape(version, &files->version))
        return false;
    files->name = escaped_name;
    files->zip = request_locate(run, "%s/@v/%s.zip", escaped_name, files->version.text);
    files->mod = request_locate(run, "%s/@v/%s.mod", escaped_name, files->version.text);
    files->stored_zip = request_locate(run, "%s/@v/%.*s", escaped_name, SLICE_ARGS(version));
    return true;
}

/* A time of 0 is unknown. */
static uint64_t earlier_of(uint64_t a_us, uint64_t b_us)
{
    return a_us > 0 && b_us > 0 ? MIN(a_us, b_us) : MAX(a_us, b_us);
}

static uint64_t subtract(uint64_t time_us, uint64_t span_us)
{
    return time_us - MIN(time_us, span_us);
}

static uint64_t latest_allowed(const struct request_run *run)
{
    return subtract(clock_wall_us(), request_limits(run)->min_age_ms * 1000);
}

static bool needs_earlier_date(const struct request_run *run, uint64_t date_us)
{
    return request_limits(run)->min_age_ms > 0 && (date_us == 0 || date_us > latest_allowed(run));
}

static uint64_t find_stored_date(const struct request_run *run,
                                 const struct cache_location *location)
{
    const struct store_entry *entry = store_find(run->store, location->key);
    struct package_metadata metadata;

    return entry && entry->kind == ENTRY_PACKAGE &&
                   package_metadata_unpack(entry->metadata, &metadata)
               ? metadata.package.published_us
               : 0;
}

bool go_stored_date_suffices(const struct request_run *run, const struct cache_location *location)
{
    return request_limits(run)->min_age_ms == 0 ||
           !needs_earlier_date(run, find_stored_date(run, location));
}

static int need_sample(const struct request_run *run, struct slice *text)
{
    const uint64_t limit_us = subtract(latest_allowed(run), SAMPLE_MARGIN_US);
    struct cache_location location =
        request_locate_below(run, run->registry->sum_index.url, SLICE("index"));
    struct stored_document document;
    char value[sizeof(struct timestamp)];

    TEXT_FORMAT(value, "%.19sZ", timestamp_format(limit_us - limit_us % SAMPLE_INTERVAL_US).text);
    location_append(&location, "?since=", slice_of(value));
    TEXT_FORMAT(value, "%d", SAMPLE_SIZE);
    location_append(&location, "&limit=", slice_of(value));

    const int status = request_need_document(run, &location, NULL, FRESHNESS_PINNED, &document);
    return status < 0 ? status : request_map(run, &document.object, text);
}

static int compare_numbers(const void *a, const void *b)
{
    const uint64_t first = *(const uint64_t *)a, second = *(const uint64_t *)b;
    return (first > second) - (first < second);
}

/*
 * Takes the median, because the database may have recorded an entry long after the index listed it.
 * An entry that is missing or unknown counts as 0, which makes no version look older.
 */
static int find_position(const struct request_run *run, struct log_position *position)
{
    CLEANUP(file_unmap) struct slice text = {0};
    uint64_t numbers[SAMPLE_SIZE] = {0};
    const int status = need_sample(run, &text);
    struct slice rest = slice_head(text, SAMPLE_TEXT_MAX), line;
    struct go_index_entry entry;

    if (status < 0)
        return status;
    for (size_t i = 0; i < SAMPLE_SIZE && slice_next(&rest, '\n', &line); i++) {
        CLEANUP(go_record_close) struct go_record record = {0};
        if (!go_read_index_entry(line, &entry))
            continue;
        if (go_record_open(&record, run, entry.name.text, slice_of(entry.version.text)) == -EAGAIN)
            return -EAGAIN;
        numbers[i] = record.number;
        position->time_us = MAX(position->time_us, entry.time_us);
    }
    qsort(numbers, SAMPLE_SIZE, sizeof(*numbers), compare_numbers);
    position->number = numbers[SAMPLE_SIZE / 2];
    return 0;
}

/* Of a record after the sample, it is known only that it existed when the gateway fetched it. */
static int date_by_database(const struct request_run *run, const struct go_version *files,
                            uint64_t *date_us)
{
    CLEANUP(go_record_close) struct go_record record = {0};
    struct log_position position = {0};
    int status = go_record_open(&record, run, files->name, slice_of(files->version.text));

    if (status == 0 && record.number > 0)
        status = find_position(run, &position);
    if (status < 0 || position.number == 0)
        return status;
    *date_us = earlier_of(*date_us, record.stored_us);
    if (record.number <= position.number)
        *date_us = earlier_of(*date_us, position.time_us);
    return 0;
}

/* The margin allows for a copy of the commit's time that was rounded. */
static int date_by_header(const struct request_run *run, const struct go_version *files,
                          struct slice commit_time, uint64_t *date_us)
{
    struct package zip = {0};
    uint64_t commit_us;

    if (timestamp_parse(commit_time, &commit_us) < 0)
        return 0;

    const int status = request_need_date(run, &files->zip, &zip);
    if (status == 0 && zip.published_us > commit_us + SECOND_US)
        *date_us = earlier_of(*date_us, zip.published_us);
    return status;
}

int go_find_date(const struct request_run *run, const struct go_version *files,
                 struct catalog_item *info)
{
    uint64_t date_us =
        earlier_of(find_stored_date(run, &files->stored_zip), find_stored_date(run, &files->mod));

    if (needs_earlier_date(run, date_us) && run->registry->sum_index.url[0] &&
        date_by_database(run, files, &date_us) == -EAGAIN)
        return -EAGAIN;
    if (needs_earlier_date(run, date_us) &&
        date_by_header(run, files, info->extra, &date_us) == -EAGAIN)
        return -EAGAIN;
    if (date_us > 0)
        info->package.published_us = earlier_of(date_us, info->package.first_seen_us);
    return 0;
}
