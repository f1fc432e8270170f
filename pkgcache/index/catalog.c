#include "pkgcache/index/catalog.h"

#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "pkgcache/facts.h"

void derivation_init(struct derivation *derivation, deriver *derive)
{
    *derivation = (struct derivation){
        .derive = derive, .now_us = clock_wall_us(), .out = SINK_NONE, .expires_us = UINT64_MAX};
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
    sink_free(&derivation->out);
    keyed_free(&derivation->writer);
    free(derivation);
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
        package->first_seen_us = seen_date(derivation->seen, package, derivation->now_us);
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
