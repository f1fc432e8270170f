#include "pkgcache/fetch/download.h"

#include "pkgcache/s3/bucket.h"
#include "pkgcache/s3/get.h"
#include "pkgcache/s3/object.h"
#include "pkgcache/store/known_hashes.h"

/*
 * The ETag for a document that came from the bucket. No registry uses this value, so the document
 * is replaced as soon as the registry is back.
 */
#define FLEET_ETAG "\"postern-fleet\""

enum {
    TRANSFERS_MAX = 64,
    TRANSFERS_EACH_SANDBOX = 16,
};

void download_alert(struct pkgcache *cache, const struct errand *errand, enum reason reason,
                    struct slice purl, const char *url)
{
    struct slice plain = slice_of(url);
    struct record record;

    slice_cut(plain, '?', &plain, NULL);
    record_begin(&record, RECORD_ALERT, errand->slot ? &errand->identity : NULL);
    record_add_reason(&record, reason);
    record_add_slice(&record, FIELD_PURL, purl);
    record_add_text(&record, FIELD_REGISTRY, errand->registry);
    record_add_slice(&record, FIELD_DETAIL, plain);
    recorder_fold(&cache->worker.recorder, &record);
}

static void alert(const struct download *download, enum reason reason, const char *url)
{
    const struct package_facts *facts = download->order->facts;

    download_alert(download->transfer.cache, &download->transfer.errand, reason,
                   facts ? facts->purl : SLICE(""), url);
}

static void alert_of_fleet(const struct download *download)
{
    char url[URL_MAX];

    parcel_locate(&cache_config(download->transfer.cache)->bucket, download->order->key, url,
                  sizeof(url));
    alert(download, REASON_BUCKET_SPOILT, url);
}

uint64_t download_size(const struct download *download)
{
    return download->order->size ? download->order->size : download->transfer.length;
}

/*
 * The bucket is tried first for a file whose hash is known, and otherwise only after the registry
 * has failed.
 */
static bool is_fleet_next(const struct download *download)
{
    const struct order *order = download->order;
    const struct pkgcache *cache = download->transfer.cache;

    if (download->has_asked_fleet || (!fleet_is_trusted(cache) && !order->expected.kinds))
        return false;
    if (download->has_asked_registry)
        return fleet_exists(cache) && error_is_upstream(&download->transfer.error);
    return order->kind == ENTRY_DATES || (fleet_is_up(cache, FLEET_READING) &&
                                          (order->expected.kinds || order->manner.head_only));
}

static void start_queued(struct pkgcache *cache);

static void end_turn(const struct download *download)
{
    download->transfer.cache->downloads->running--;
    download->transfer.cache->downloads->running_by_slot[download->transfer.errand.slot]--;
}

/*
 * Restarts the download from the next source. If a guest is being streamed the old temp file,
 * answer.c notices that the file has changed, and fails that request.
 */
static void queue_again(struct download *download)
{
    draft_close(download->draft);
    *download->draft = (struct draft){0};
    download->transfer.length = 0;
    download->is_from_fleet = false;
    download->fleet_stored_us = UINT64_MAX;
    download->error.reason = REASON_NONE;
    download_start(download);
}

static void on_data(struct transfer *transfer, struct slice bytes)
{
    const struct download *download = CONTAINER_OF(transfer, struct download, transfer);
    const struct order *order = download->order;
    const uint64_t size = download->draft->object.size + bytes.size;
    const uint64_t whole = MAX(size, download_size(download));
    int status;

    if (order->size > 0 && size > order->size) {
        error_set_printable(&transfer->error, REASON_HASH_MISMATCH,
                            "it is longer than the index says");
        alert(download, REASON_HASH_MISMATCH, transfer->url);
    } else if (whole > transfer->cache->store.size_max) {
        error_set_printable(&transfer->error, REASON_FILE_TOO_LARGE,
                            "see cache.max_size in the config");
    } else if (whole > order->size_max) {
        error_set_printable(&transfer->error, REASON_FILE_TOO_LARGE, "%s",
                            order->facts ? "see max_file_size in the policy" : "it is an index");
    } else if ((status = draft_write(download->draft, bytes)) < 0) {
        error_set_printable(&transfer->error, REASON_CACHE_FAILED, "%s", strerror(-status));
    }
}

static void on_transferred(struct transfer *transfer)
{
    struct download *download = CONTAINER_OF(transfer, struct download, transfer);
    struct pkgcache *cache = transfer->cache;

    end_turn(download);
    if (is_fleet_next(download)) {
        queue_again(download);
        return;
    }
    download->error = transfer->error;
    download->modified_us = transfer_parse_date(slice_of(transfer->last_modified));
    if (transfer->error.reason == REASON_NONE)
        draft_finish(download->draft);
    download->done(download);
    start_queued(cache);
}

static bool wants(void *owner, const struct entry *entry)
{
    struct download *download = owner;
    const struct order *order = download->order;
    struct store *store = &download->transfer.cache->store;
    const struct entry *known =
        order->kind == ENTRY_DOCUMENT ? store_find(store, order->key) : NULL;

    if (known && known->stored_us >= entry->stored_us)
        return false;
    if (entry->kind == ENTRY_ABSENCE)
        return order->kind == ENTRY_DOCUMENT && download->has_asked_registry &&
               fleet_is_trusted(download->transfer.cache);
    download->transfer.length = entry->object.size;
    return entry->kind == order->kind &&
           entry->object.size <= MIN(order->size_max, store->size_max);
}

static void adopt(struct download *download, const struct entry *entry)
{
    struct transfer *transfer = &download->transfer;
    const struct document_facts document = document_facts_unpack(entry->facts);
    struct package_facts package;

    download->is_from_fleet = true;
    transfer->max_age_ms = UINT64_MAX;
    if (entry->kind == ENTRY_DOCUMENT)
        TEXT_COPY(transfer->etag, SLICE(FLEET_ETAG));
    if (!fleet_is_trusted(transfer->cache))
        return;
    download->fleet_stored_us = entry->stored_us;
    if (entry->kind == ENTRY_ABSENCE)
        error_set_printable(&download->error, REASON_NOT_IN_REGISTRY,
                            "so another gateway was told");
    if (entry->kind == ENTRY_PACKAGE && package_facts_unpack(entry->facts, &package))
        download->modified_us = package.modified_us;
    if (entry->kind == ENTRY_DOCUMENT) {
        text_copy_printable(transfer->last_modified, sizeof(transfer->last_modified),
                            document.last_modified);
        text_copy_printable(transfer->url, sizeof(transfer->url), document.location);
    }
}

static void on_retrieved(void *owner, enum retrieved result, const struct entry *entry)
{
    struct download *download = owner;
    struct pkgcache *cache = download->transfer.cache;

    end_turn(download);
    if (result == RETRIEVED_SPOILT)
        alert_of_fleet(download);
    if (result == RETRIEVED_WHOLE) {
        adopt(download, entry);
    } else if (download->order->kind == ENTRY_DATES) {
        download->error.reason =
            result == RETRIEVED_NO_ANSWER ? REASON_BUCKET_FAILED : REASON_NOT_IN_REGISTRY;
    } else if (download->has_asked_registry) {
        download->error = download->transfer.error;
    } else {
        queue_again(download);
        return;
    }
    download->done(download);
    start_queued(cache);
}

static void start_transfer(struct download *download)
{
    static const struct retrieval_calls fleet_calls = {wants, on_retrieved};
    static const struct transfer_calls registry_calls = {on_data, on_transferred};
    const struct order *order = download->order;
    struct transfer *transfer = &download->transfer;
    struct store *store = &transfer->cache->store;

    store_make_room(store);

    const struct entry *known = store_find(store, order->key);
    if (known && known->kind == ENTRY_DOCUMENT) {
        const struct document_facts facts = document_facts_unpack(known->facts);
        TEXT_COPY(transfer->etag, facts.etag);
        TEXT_COPY(transfer->last_modified, facts.last_modified);
    }
    if (order->kind == ENTRY_PACKAGE)
        memory_recall(store, order->key, &download->remembered);

    int status = draft_open(download->draft, store,
                            order->expected.kinds | order->more_kinds | download->remembered.kinds);
    if (status == 0 && is_fleet_next(download)) {
        download->has_asked_fleet = true;
        status = retrieval_start(transfer->cache, order->key, &transfer->errand, download->draft,
                                 &fleet_calls, download);
        if (status == 0)
            return;
    }
    if (status < 0)
        error_set_printable(&transfer->error, REASON_CACHE_FAILED, "%s", strerror(-status));
    download->has_asked_registry = true;
    transfer->calls = &registry_calls;
    transfer_start(transfer);
}

/*
 * The limit for each sandbox keeps one that asks for thousands of files from starving the others.
 */
static void start_queued(struct pkgcache *cache)
{
    LIST_EACH(link, &cache->downloads->waiting) {
        struct download *download = CONTAINER_OF(link, struct download, queued);
        uint8_t *own = &cache->downloads->running_by_slot[download->transfer.errand.slot];
        if (cache->downloads->running == TRANSFERS_MAX)
            return;
        if (*own == TRANSFERS_EACH_SANDBOX)
            continue;
        list_remove(link);
        cache->downloads->running++;
        ++*own;
        start_transfer(download);
    }
}

void download_start(struct download *download)
{
    list_append(&download->transfer.cache->downloads->waiting, &download->queued);
    start_queued(download->transfer.cache);
}

static int check_contents(const struct download *download, struct error *error)
{
    const struct order *order = download->order;
    const struct checksums *got = &download->draft->checksums;

    if (checksums_differ(got, &order->expected))
        return FAIL_REASON(
            error, -EBADMSG, REASON_HASH_MISMATCH, "it has %s",
            checksums_format(got, checksum_strongest(got->kinds & order->expected.kinds)).text);
    if (order->size > 0 && download->draft->object.size != order->size)
        return FAIL_REASON(error, -EBADMSG, REASON_HASH_MISMATCH,
                           "it is shorter than the index says");
    if (checksums_differ(got, &download->remembered))
        return FAIL_REASON(error, -EBADMSG, REASON_ARTIFACT_CHANGED, "%s", "");
    return 0;
}

bool download_verify(struct download *download)
{
    const bool had_failed = download->error.reason != REASON_NONE;

    if (!had_failed && check_contents(download, &download->error) == 0)
        return true;
    if (download->error.reason == REASON_CACHE_FAILED)
        return true;
    if (!download->is_from_fleet) {
        if (!had_failed)
            alert(download, download->error.reason, download->transfer.url);
        return true;
    }
    alert_of_fleet(download);
    if (download->has_asked_registry)
        download->error = download->transfer.error;
    else
        queue_again(download);
    return download->error.reason != REASON_NONE;
}
