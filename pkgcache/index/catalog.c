#include "pkgcache/index/catalog.h"

#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "pkgcache/store/metadata.h"

#define DATES_MAX (64 * MIB)

enum {
    DATES_RETRY_US = 60000000
};

void derivation_init(struct derivation *derivation, deriver *derive)
{
    *derivation = (struct derivation){
        .derive = derive, .now_us = clock_wall_us(), .out = SINK_NONE, .expires_us = UINT64_MAX};
    derivation->dates.lines = BUFFER_UP_TO(DATES_MAX);
    keyed_start(&derivation->writer);
}

void derivation_free(struct derivation *derivation)
{
    if (!derivation)
        return;
    if (derivation->release)
        derivation->release(derivation);
    if (derivation->source.is_mapped)
        file_unmap(&derivation->source.whole);
    file_unmap(&derivation->dates.known);
    buffer_free(&derivation->dates.lines);
    sink_free(&derivation->out);
    keyed_free(&derivation->writer);
    free(derivation);
}

/*
 * Returns when the package was first seen. If the bucket's times were unavailable, the catalog
 * expires soon, so that it is rebuilt with them.
 */
static uint64_t date(struct derivation *derivation, const struct package *package)
{
    struct buffer unwanted = BUFFER_UP_TO(0);
    const bool shares = derivation->dates.key[0] != '\0';

    if (derivation->dates.known.size > 0)
        ignore_result(seen_merge(derivation->seen, derivation->dates.known));
    file_unmap(&derivation->dates.known);
    if (!shares)
        derivation->expires_us = derivation->now_us + DATES_RETRY_US;
    return seen_date(derivation->seen, package, derivation->now_us,
                     shares ? &derivation->dates.lines : &unwanted);
}

bool catalog_add(struct derivation *derivation, struct item *item, bool is_timeless)
{
    struct package *package = &item->package;
    char storage[FACTS_MAX];
    struct buffer value = BUFFER_IN(storage);

    package->ecosystem = derivation->ecosystem;
    if (!package_path_is_valid(item->key) || item->url.size > ITEM_URL_MAX ||
        !package_version_is_valid(package->version) ||
        !ecosystem_normalise(package->ecosystem, package->name).text[0])
        return true;
    if (package->published_us == 0 && !is_timeless && derivation->seen)
        package->first_seen_us = date(derivation, package);
    package_pack(package, &value);
    buffer_add_prefixed(&value, item->url, 2);
    buffer_add(&value, item->extra);
    if (!value.failed)
        keyed_add(&derivation->writer, item->key, buffer_slice(&value), &derivation->out.text);
    return sink_drain(&derivation->out);
}

int catalog_finish(struct derivation *derivation, int status)
{
    if (derivation->seen)
        seen_save(derivation->seen);
    keyed_finish(&derivation->writer, &derivation->out.text);
    return status == 0 && derivation->out.text.failed ? -EFBIG : status;
}

static bool read_item(struct slice value, struct item *item)
{
    struct cursor cursor = cursor_over(value);

    package_unpack(&cursor, &item->package);
    item->url = cursor_prefixed(&cursor, 2);
    item->extra = cursor.rest;
    return !cursor.failed;
}

bool catalog_find(struct slice catalog, struct slice key, struct item *item)
{
    struct keyed_search search = keyed_search(catalog, key);
    struct slice value;

    item->key = key;
    return keyed_next_match(&search, &value) && read_item(value, item);
}

bool catalog_next(struct slice *records, struct item *item)
{
    struct slice value;
    return keyed_next(records, &item->key, &value) && read_item(value, item);
}
