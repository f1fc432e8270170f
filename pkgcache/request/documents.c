/* Gets the documents and indexes that a handler needs, and builds the catalogs of indexes. */
#include <stdio.h>

#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "pkgcache/request/document_pins.h"
#include "pkgcache/request/request.h"
#include "pkgcache/s3/bucket.h"

#define JSON_DOCUMENT_MAX (256 * KIB) /* limits what is parsed on the event loop */

struct cache_location request_locate_below(const struct request_run *run, const char *url,
                                           struct slice path)
{
    struct cache_location location;
    struct buffer key = BUFFER_IN(location.key);

    buffer_add_text(&key, run->registry->name);
    buffer_add_text(&key, " ");
    buffer_add_text(&key, url);
    buffer_add_text(&key, "/");
    url_encode(&key, slice_head(path, PACKAGE_PATH_MAX - 1),
               ecosystem_describe(run->registry->ecosystem)->unescaped_in_path);
    INVARIANT(buffer_text(&key));
    return location;
}

struct cache_location request_locate(const struct request_run *run, const char *path, ...)
{
    char text[PACKAGE_PATH_MAX];
    va_list arguments;

    va_start(arguments, path);
    vsnprintf(text, sizeof(text), path, arguments);
    va_end(arguments);
    return request_locate_below(run, run->root->url, slice_of(text));
}

void location_append(struct cache_location *location, const char *text, struct slice value)
{
    struct buffer key = BUFFER_IN(location->key);

    buffer_commit(&key, strlen(location->key));
    buffer_add_text(&key, text);
    url_encode(&key, value, "");
    location->key[MIN(buffer_size(&key), sizeof(location->key) - 1)] = '\0';
}

static bool needs_revalidation(const struct store_entry *entry, enum document_freshness freshness)
{
    return !entry || freshness == FRESHNESS_REVALIDATE ||
           ((freshness == FRESHNESS_UNEXPIRED || entry->kind == ENTRY_ABSENCE) &&
            clock_wall_us() >= entry->expires_us);
}

int request_need_document(const struct request_run *run, const struct cache_location *location,
                          const struct fetch_options *options, enum document_freshness freshness,
                          struct stored_document *document)
{
    struct cache_request *request = run->request;
    struct job_spec spec = {ENTRY_DOCUMENT, location->key, location_url(location),
                            options ? *options : (struct fetch_options){0},
                            .lifetime_ms = cache_config(request->cache)->index_lifetime_ms};
    char key[KEY_MAX + 8];

    if (spec.options.head_only && TEXT_FORMAT(key, "%s#head", location->key))
        spec.key = key;
    *document = (struct stored_document){0};
    /* A document expires, and each sandbox may have its own version. */
    verdict_validity_forbid(&request->result.validity);
    if (freshness <= FRESHNESS_PINNED && request->sandbox &&
        document_pins_find(request->sandbox, spec.key, &document->object) &&
        store_has(run->store, &document->object))
        return 0;

    const struct store_entry *entry = store_find(run->store, spec.key);
    if (!entry && freshness == FRESHNESS_STORED_ONLY)
        return request_refuse(run, REASON_NOT_IN_REGISTRY, NULL);
    if (!entry)
        return request->limits.offline ? request_refuse(run, REASON_OFFLINE, NULL)
                                       : request_await_missing(run, &spec, AWAITING_DEPENDENCY);
    if (freshness != FRESHNESS_STORED_ONLY && !request->limits.offline &&
        needs_revalidation(entry, freshness) &&
        request_run_job(run, &spec, AWAITING_REVALIDATION) == -EAGAIN)
        return -EAGAIN;
    if (entry->kind == ENTRY_ABSENCE)
        return request_refuse(run, REASON_NOT_IN_REGISTRY, NULL);
    *document = (struct stored_document){entry->object, document_metadata_unpack(entry->metadata),
                                         entry->stored_us};
    return 0;
}

int request_serve_document(const struct request_run *run, const struct cache_location *location,
                           enum document_freshness freshness, const char *type)
{
    struct cache_request *request = run->request;
    struct stored_document document;
    int status = request_need_document(run, location, NULL, freshness, &document);

    if (status < 0)
        return status;
    if (freshness == FRESHNESS_REVALIDATE && request->sandbox)
        document_pins_set(request->sandbox, location->key, &document.object);
    request->result.modified_us = transfer_parse_date(document.metadata.last_modified);
    return request_serve_object(run, &document.object, type);
}

int request_need_json(const struct request_run *run, const struct cache_location *location,
                      enum document_freshness freshness, json_t **root)
{
    CLEANUP(file_unmap) struct slice text = {0};
    struct stored_document document;
    int status = request_need_document(run, location, NULL, freshness, &document);

    if (status == 0)
        status = request_map(run, &document.object, &text);
    if (status < 0)
        return status;

    struct slice json = text;
    slice_strip_prefix(&json, UTF8_BYTE_ORDER_MARK);
    *root = json.size <= JSON_DOCUMENT_MAX ? json_parse_as(json, 0, NULL) : NULL;
    return *root ? 0
                 : request_refuse(run, REASON_REGISTRY_UNAVAILABLE,
                                  "its index is too large, or not valid JSON");
}

int request_need_date(const struct request_run *run, const struct cache_location *location,
                      struct package *package)
{
    struct stored_document head;
    int status = request_need_document(run, location, &(struct fetch_options){.head_only = true},
                                       FRESHNESS_PINNED, &head);

    if (status < 0)
        return status;
    package->published_us = transfer_parse_date(head.metadata.last_modified);
    package->first_seen_us = head.stored_us;
    return 0;
}

static int need_object(const struct request_run *run, const struct cache_location *location,
                       const struct store_object *object, enum request_wait_kind awaiting)
{
    char key[KEY_MAX];
    struct job_spec spec = {ENTRY_INDEX, key, location_url(location), .size = object->size};

    if (store_has(run->store, object))
        return 0;
    if (run->request->limits.offline)
        return request_refuse(run, REASON_OFFLINE, NULL);
    checksums_set(&spec.expected, CHECKSUM_SHA256, SLICE_OF_OBJECT(object->digest));
    TEXT_FORMAT(key, "%s#%s", location->key, digest_format(&object->digest).text);
    return request_await_missing(run, &spec, awaiting);
}

int request_need_object(const struct request_run *run, const struct cache_location *location,
                        const struct store_object *object)
{
    return need_object(run, location, object, AWAITING_DEPENDENCY);
}

int request_serve_index(const struct request_run *run, const struct cache_location *location,
                        const struct store_object *object)
{
    int status = request_serve_object(run, object, run->request->result.type);
    return status < 0 ? status : need_object(run, location, object, AWAITING_BODY);
}

int request_map(const struct request_run *run, const struct store_object *object,
                struct slice *mapping)
{
    int status =
        store_map(run->store, &(struct store_object){object->digest, object->size}, mapping);
    return status < 0 ? request_refuse(run, REASON_CACHE_FAILED, strerror(-status)) : 0;
}

static struct cache_location catalog_key(const struct index_format *format,
                                         const struct store_object *index, struct slice name)
{
    struct cache_location location;

    TEXT_FORMAT(location.key, "%s-" DERIVED_FORMAT " %s %.*s", format->name,
                digest_format(&index->digest).text, SLICE_ARGS(name));
    return location;
}

bool request_has_catalog(const struct request_run *run, const struct index_format *format,
                         const struct store_object *index)
{
    const struct cache_location location = catalog_key(format, index, SLICE(""));
    return store_find(run->store, location.key) != NULL;
}

static bool may_ask_bucket(const struct request_run *run)
{
    const struct pkgcache *cache = run->request->cache;

    return s3_is_trusted(cache) && s3_is_available(cache, S3_READING) &&
           !run->request->limits.offline;
}

/*
 * Fetches the first-seen times that other gateways put in the bucket. Returns 0 once the store has
 * them, or the bucket is known to have none.
 */
static int need_dates(const struct request_run *run, const char *key)
{
    if (!may_ask_bucket(run))
        return -EIO;

    const int status =
        request_run_job(run, &(struct job_spec){ENTRY_DATES, key, .url = ""}, AWAITING_DEPENDENCY);
    return status == -ENOENT ? 0 : status;
}

static void attach_dates(const struct request_run *run, const char *key,
                         struct transform *transform)
{
    const struct store_entry *entry = store_find(run->store, key);
    const struct store_object object = entry ? entry->object : (struct store_object){0};

    if (!entry || store_map(run->store, &object, &transform->dates.known) == 0)
        TEXT_COPY(transform->dates.key, slice_of(key));
}

int request_need_catalog(const struct request_run *run, const struct index_format *format,
                         const struct store_object *index,
                         const struct cache_location *index_location, struct slice name,
                         struct store_object *catalog)
{
    const struct cache_location location = catalog_key(format, index, name);
    const struct store_entry *entry = store_find(run->store, location.key);
    char dates_key[KEY_MAX];

    if (entry)
        *catalog = entry->object;
    if (entry && (clock_wall_us() < entry->expires_us || !store_has(run->store, index)))
        return 0;
    TEXT_FORMAT(dates_key, "%s#dates", index_location->key);

    const int dates = need_dates(run, dates_key);
    if (dates == -EAGAIN)
        return dates;
    if (dates < 0 && entry)
        return 0;

    struct transform *transform = malloc(sizeof(*transform));
    if (!transform)
        return request_refuse(run, REASON_BUSY, NULL);
    transform_init(transform, format->build_catalog);
    transform->ecosystem = run->registry->ecosystem;
    transform->first_seen = &run->request->cache->first_seen;
    transform->source.is_mapped = true;
    TEXT_COPY(transform->name, name);
    if (dates == 0)
        attach_dates(run, dates_key, transform);
    if (request_map(run, index, &transform->source.bytes) < 0) {
        transform_free(transform);
        return -EIO;
    }
    return request_await_missing(
        run, &(struct job_spec){ENTRY_DERIVED, location.key, "", .transform = transform},
        AWAITING_DEPENDENCY);
}

int index_open(struct package_index *index, const struct request_run *run,
               enum document_freshness freshness)
{
    const struct fetch_options *options = &index->format->options;
    int status = request_need_document(run, &index->location, options, freshness, &index->document);

    index_close(index);
    if (status == -ENOENT && index->alternative.key[0])
        status = request_need_document(run, &index->alternative,
                                       &(struct fetch_options){.may_compress = true}, freshness,
                                       &index->document);
    if (status == 0)
        status = request_need_catalog(run, index->format, &index->document.object, &index->location,
                                      index->name, &index->catalog);
    return status < 0 ? status : request_map(run, &index->catalog, &index->mapping);
}

void index_close(struct package_index *index)
{
    file_unmap(&index->mapping);
}
