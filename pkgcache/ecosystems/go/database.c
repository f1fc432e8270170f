#include "pkgcache/ecosystems/go/database.h"

#include "lib/base/file.h"
#include "lib/package/ecosystems/go/sum_database.h"

#define LOOKUP_MAX (64 * KIB)

int go_locate_in_database(const struct request_run *run, struct slice database, struct slice path,
                          struct cache_location *location)
{
    const struct registry_root *configured = &run->registry->sum_database;
    struct stored_document supported;

    if (configured->url[0]) {
        *location = request_locate_below(run, configured->url, path);
        return 0;
    }
    *location = request_locate(run, "sumdb/%.*s/supported", SLICE_ARGS(database));

    int status = request_need_document(run, location, NULL, FRESHNESS_PINNED, &supported);
    *location = request_locate(run, "sumdb/%.*s/%.*s", SLICE_ARGS(database), SLICE_ARGS(path));
    return status;
}

int go_record_open(struct go_record *record, const struct request_run *run, const char *name,
                   struct slice version)
{
    char path[PACKAGE_PATH_MAX];
    struct cache_location location;
    struct stored_document document = {0};
    struct slice number = {0};

    TEXT_FORMAT(path, "lookup/%s@%.*s", name, SLICE_ARGS(version));

    int status = go_locate_in_database(run, SLICE(GO_SUM_DATABASE), slice_of(path), &location);
    if (status == 0)
        status = request_need_document(run, &location, NULL, FRESHNESS_PINNED, &document);
    if (status < 0 || (status = request_map(run, &document.object, &record->text)) < 0)
        return status;
    record->stored_us = document.stored_us;
    slice_cut(slice_head(record->text, LOOKUP_MAX), '\n', &number, NULL);
    /* The log counts from 0. */
    if (slice_to_number(number, 10, INT64_MAX, &record->number) == 0)
        record->number++;
    return 0;
}

void go_record_close(struct go_record *record)
{
    file_unmap(&record->text);
}

bool go_record_add_hash(const struct go_record *record, struct package *package)
{
    char start[PACKAGE_PATH_MAX];

    TEXT_FORMAT(start, "%.*s %.*s%s ", SLICE_ARGS(package->name), SLICE_ARGS(package->version),
                package->part == PART_CODE ? "" : LOCKFILE_DESCRIPTION_SUFFIX);
    for (struct slice rest = slice_head(record->text, LOOKUP_MAX), line;
         slice_next(&rest, '\n', &line);)
        if (slice_strip_prefix(&line, start) && checksums_add_named(&package->checksums, line))
            return true;
    return false;
}
