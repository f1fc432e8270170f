#include "pkgcache/index/catalog.h"

#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "pkgcache/store/metadata.h"

#define DATES_MAX (64 * MIB)

enum {
    DATES_RETRY_US = 60000000
};

void transform_init(struct transform *transform, transform_function *function)
{
    *transform = (struct transform){.function = function,
                                    .now_us = clock_wall_us(),
                                    .out = SINK_NONE,
                                    .expires_us = UINT64_MAX};
    transform->dates.lines = BUFFER_UP_TO(DATES_MAX);
    keyed_start(&transform->writer);
}

void transform_free(struct transform *transform)
{
    if (!transform)
        return;
    if (transform->release)
        transform->release(transform);
    if (transform->source.is_mapped)
        file_unmap(&transform->source.bytes);
    file_unmap(&transform->dates.known);
    buffer_free(&transform->dates.lines);
    sink_free(&transform->out);
    keyed_free(&transform->writer);
    free(transform);
}

/* If the bucket's times were unavailable, the catalog expires soon, to be rebuilt with them. */
uint64_t catalog_note_seen(struct transform *transform, struct package package)
{
    struct buffer discarded = BUFFER_UP_TO(0);
    const bool is_shared = transform->dates.key[0] != '\0';

    if (!transform->first_seen)
        return 0;
    package.ecosystem = transform->ecosystem;
    if (transform->dates.known.size > 0)
        ignore_result(first_seen_merge(transform->first_seen, transform->dates.known));
    file_unmap(&transform->dates.known);
    if (!is_shared)
        transform->expires_us = transform->now_us + DATES_RETRY_US;
    return first_seen_record(transform->first_seen, &package, transform->now_us,
                             is_shared ? &transform->dates.lines : &discarded);
}

bool catalog_add(struct transform *transform, struct catalog_item *item, bool skips_dating)
{
    struct package *package = &item->package;
    char storage[METADATA_SIZE_MAX];
    struct buffer value = BUFFER_IN(storage);

    package->ecosystem = transform->ecosystem;
    if (!package_path_is_valid_in(package->ecosystem, item->key) || item->url.size > ITEM_URL_MAX ||
        !package_version_is_valid(package->version) ||
        !ecosystem_normalise(package->ecosystem, package->name).text[0])
        return true;
    if (package->published_us == 0 && !skips_dating)
        package->first_seen_us = catalog_note_seen(transform, *package);
    package_pack(package, &value);
    buffer_add_prefixed(&value, slice_head(package->license, UINT8_MAX), 1);
    buffer_add_integer(&value, package->runs_code, 1);
    buffer_add_prefixed(&value, item->url, 2);
    buffer_add(&value, item->extra);
    if (!value.failed)
        keyed_add(&transform->writer, item->key, buffer_slice(&value), &transform->out.text);
    return sink_drain(&transform->out);
}

int catalog_finish(struct transform *transform, int status)
{
    if (transform->first_seen)
        first_seen_flush(transform->first_seen);
    keyed_finish(&transform->writer, &transform->out.text);
    return status == 0 && transform->out.text.failed ? -EFBIG : status;
}

static bool read_item(struct slice value, struct catalog_item *item)
{
    struct cursor cursor = cursor_over(value);

    package_unpack(&cursor, &item->package);
    item->package.license = cursor_prefixed(&cursor, 1);
    item->package.runs_code = cursor_u8(&cursor);
    item->url = cursor_prefixed(&cursor, 2);
    item->extra = cursor.rest;
    return !cursor.failed;
}

bool catalog_find(struct slice catalog, struct slice key, struct catalog_item *item)
{
    struct keyed_search search = keyed_search(catalog, key);
    struct slice value;

    item->key = key;
    return keyed_next_match(&search, &value) && read_item(value, item);
}

bool catalog_next(struct slice *records, struct catalog_item *item)
{
    struct slice value;
    return keyed_next(records, &item->key, &value) && read_item(value, item);
}
