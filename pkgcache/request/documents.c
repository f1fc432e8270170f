/* Gets the documents and indexes that a handler needs, and builds the catalogs of indexes. */
#include <stdio.h>

#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "pkgcache/request/document_pins.h"
#include "pkgcache/request/request.h"
#include "pkgcache/s3/bucket.h"

struct location request_locate_below(const struct wanted *wanted, const char *url,
                                     struct slice path)
{
    struct location location;
    struct buffer key = BUFFER_IN(location.key);

    buffer_add_text(&key, wanted->registry->name);
    buffer_add_text(&key, " ");
    buffer_add_text(&key, url);
    buffer_add_text(&key, "/");
    url_encode(&key, slice_head(path, PACKAGE_PATH_MAX - 1),
               ecosystem_describe(wanted->registry->ecosystem)->unescaped_in_path);
    INVARIANT(buffer_text(&key));
    return location;
}

struct location request_locate(const struct wanted *wanted, const char *path, ...)
{
    char text[PACKAGE_PATH_MAX];
    va_list arguments;

    va_start(arguments, path);
    vsnprintf(text, sizeof(text), path, arguments);
    va_end(arguments);
    return request_locate_below(wanted, wanted->root->url, slice_of(text));
}

static bool is_due(const struct entry *entry, enum freshness freshness)
{
    return !entry || freshness == FRESH_NOW ||
           ((freshness == FRESH_ENOUGH || entry->kind == ENTRY_ABSENCE) &&
            clock_wall_us() >= entry->expires_us);
}

int request_need_document(const struct wanted *wanted, const struct location *location,
                          const struct manner *manner, enum freshness freshness,
                          struct document *document)
{
    struct request *request = wanted->request;
    struct order order = {ENTRY_DOCUMENT, location->key, location_url(location),
                          manner ? *manner : (struct manner){0},
                          .lifetime_ms = cache_config(request->cache)->index_lifetime_ms};
    char key[KEY_MAX + 8];

    if (order.manner.head_only && TEXT_FORMAT(key, "%s#head", location->key))
        order.key = key;
    *document = (struct document){0};
    /* A document expires, and each sandbox may have its own version. */
    verdict_validity_forbid(&request->result.validity);
    if (freshness <= FRESH_AS_SEEN && request->customer &&
        pins_find(request->customer, order.key, &document->object) &&
        store_has(wanted->store, &document->object))
        return 0;

    const struct entry *entry = store_find(wanted->store, order.key);
    if (!entry && freshness == FRESH_AT_HAND)
        return request_refuse(wanted, REASON_NOT_IN_REGISTRY, NULL);
    if (!entry)
        return request->demands.offline ? request_refuse(wanted, REASON_OFFLINE, NULL)
                                        : request_await(wanted, &order, AWAITING_PART);
    if (freshness != FRESH_AT_HAND && !request->demands.offline && is_due(entry, freshness) &&
        request_fulfil(wanted, &order, AWAITING_RENEWAL) == -EAGAIN)
        return -EAGAIN;
    if (entry->kind == ENTRY_ABSENCE)
        return request_refuse(wanted, REASON_NOT_IN_REGISTRY, NULL);
    *document =
        (struct document){entry->object, document_facts_unpack(entry->facts), entry->stored_us};
    return 0;
}

int request_serve_document(const struct wanted *wanted, const struct location *location,
                           enum freshness freshness, const char *type)
{
    struct request *request = wanted->request;
    struct document document;
    int status = request_need_document(wanted, location, NULL, freshness, &document);

    if (status < 0)
        return status;
    if (freshness == FRESH_NOW && request->customer)
        pins_set(request->customer, location->key, &document.object);
    request->result.modified_us = transfer_parse_date(document.facts.last_modified);
    return request_serve_object(wanted, &document.object, type);
}

int request_need_date(const struct wanted *wanted, const struct location *location,
                      struct package *package)
{
    struct document head;
    int status = request_need_document(wanted, location, &(struct manner){.head_only = true},
                                       FRESH_AS_SEEN, &head);

    if (status < 0)
        return status;
    package->published_us = transfer_parse_date(head.facts.last_modified);
    package->first_seen_us = head.stored_us;
    return 0;
}

static int need_object(const struct wanted *wanted, const struct location *location,
                       const struct object *object, enum awaiting awaiting)
{
    char key[KEY_MAX];
    struct order order = {ENTRY_INDEX, key, location_url(location), .size = object->size};

    if (store_has(wanted->store, object))
        return 0;
    if (wanted->request->demands.offline)
        return request_refuse(wanted, REASON_OFFLINE, NULL);
    checksums_set(&order.expected, CHECKSUM_SHA256, SLICE_OF_OBJECT(object->digest));
    TEXT_FORMAT(key, "%s#%s", location->key, digest_format(&object->digest).text);
    return request_await(wanted, &order, awaiting);
}

int request_need_object(const struct wanted *wanted, const struct location *location,
                        const struct object *object)
{
    return need_object(wanted, location, object, AWAITING_PART);
}

int request_serve_index(const struct wanted *wanted, const struct location *location,
                        const struct object *object)
{
    int status = request_serve_object(wanted, object, wanted->request->result.type);
    return status < 0 ? status : need_object(wanted, location, object, AWAITING_ANSWER);
}

int request_map(const struct wanted *wanted, const struct object *object, struct slice *mapping)
{
    int status = store_map(wanted->store, &(struct object){object->digest, object->size}, mapping);
    return status < 0 ? request_refuse(wanted, REASON_CACHE_FAILED, strerror(-status)) : 0;
}

static struct location name_catalog(const struct index_format *format, const struct object *index,
                                    struct slice name)
{
    struct location location;

    TEXT_FORMAT(location.key, "%s-" DERIVED_FORMAT " %s %.*s", format->name,
                digest_format(&index->digest).text, SLICE_ARGS(name));
    return location;
}

bool request_has_catalog(const struct wanted *wanted, const struct index_format *format,
                         const struct object *index)
{
    const struct location location = name_catalog(format, index, SLICE(""));
    return store_find(wanted->store, location.key) != NULL;
}

static bool may_ask_fleet(const struct wanted *wanted)
{
    const struct pkgcache *cache = wanted->request->cache;

    return fleet_is_trusted(cache) && fleet_is_up(cache, FLEET_READING) &&
           !wanted->request->demands.offline;
}

/*
 * Fetches the first-seen times that other gateways put in the bucket. Returns 0 once the store has
 * them, or the bucket is known to have none.
 */
static int need_dates(const struct wanted *wanted, const char *key)
{
    if (!may_ask_fleet(wanted))
        return -EIO;

    const int status =
        request_fulfil(wanted, &(struct order){ENTRY_DATES, key, .url = ""}, AWAITING_PART);
    return status == -ENOENT ? 0 : status;
}

static void lend_dates(const struct wanted *wanted, const char *key, struct derivation *derivation)
{
    const struct entry *entry = store_find(wanted->store, key);
    const struct object object = entry ? entry->object : (struct object){0};

    if (!entry || store_map(wanted->store, &object, &derivation->dates.known) == 0)
        TEXT_COPY(derivation->dates.key, slice_of(key));
}

int request_need_catalog(const struct wanted *wanted, const struct index_format *format,
                         const struct object *index, const struct location *place,
                         struct slice name, struct object *catalog)
{
    const struct location location = name_catalog(format, index, name);
    const struct entry *entry = store_find(wanted->store, location.key);
    char dates_key[KEY_MAX];

    if (entry)
        *catalog = entry->object;
    if (entry && (clock_wall_us() < entry->expires_us || !store_has(wanted->store, index)))
        return 0;
    TEXT_FORMAT(dates_key, "%s#dates", place->key);

    const int dates = need_dates(wanted, dates_key);
    if (dates == -EAGAIN)
        return dates;
    if (dates < 0 && entry)
        return 0;

    struct derivation *derivation = malloc(sizeof(*derivation));
    if (!derivation)
        return request_refuse(wanted, REASON_BUSY, NULL);
    derivation_init(derivation, format->catalogue);
    derivation->ecosystem = wanted->registry->ecosystem;
    derivation->seen = &wanted->request->cache->seen;
    derivation->source.is_mapped = true;
    TEXT_COPY(derivation->name, name);
    if (dates == 0)
        lend_dates(wanted, dates_key, derivation);
    if (request_map(wanted, index, &derivation->source.whole) < 0) {
        derivation_free(derivation);
        return -EIO;
    }
    return request_await(wanted,
                         &(struct order){ENTRY_DERIVED, location.key, "", .derivation = derivation},
                         AWAITING_PART);
}

int index_open(struct index *index, const struct wanted *wanted, enum freshness freshness)
{
    const struct manner *manner = &index->format->manner;
    int status =
        request_need_document(wanted, &index->location, manner, freshness, &index->document);

    index_close(index);
    if (status == -ENOENT && index->alternative.key[0])
        status = request_need_document(wanted, &index->alternative,
                                       &(struct manner){.may_compress = true}, freshness,
                                       &index->document);
    if (status == 0)
        status = request_need_catalog(wanted, index->format, &index->document.object,
                                      &index->location, index->name, &index->catalog);
    return status < 0 ? status : request_map(wanted, &index->catalog, &index->mapping);
}

void index_close(struct index *index)
{
    file_unmap(&index->mapping);
}
