#include "pkgcache/s3/uploader.h"

#include "lib/base/file.h"
#include "pkgcache/http/transfer.h"
#include "pkgcache/s3/object.h"

/* S3's limit for a single PUT. */
#define PARCEL_SIZE_MAX (5 * GIB - PARCEL_LABEL_MAX)

enum {
    UPLOADS_MAX = 4,
    POLL_MS = 500,
};

struct upload {
    struct transfer transfer;
    char key[KEY_MAX];
    struct object object;
    struct buffer label;
};

static void release(struct upload *upload)
{
    fd_close(&upload->transfer.body.file);
    buffer_free(&upload->label);
    free(upload);
}

static void on_sent(struct transfer *transfer)
{
    struct upload *upload = CONTAINER_OF(transfer, struct upload, transfer);
    struct pkgcache *cache = transfer->cache;

    fleet_note_outcome(transfer);
    if (transfer->error.reason == REASON_NONE)
        store_mark_shared(&cache->store, upload->key, &upload->object);
    cache->fleet.upload_count--;
    timer_start(&cache->fleet.sending, transfer->error.reason == REASON_NONE ? 0 : POLL_MS);
    release(upload);
}

static void fill(void *context, const struct row *row)
{
    struct upload *upload = context;
    const struct bucket *bucket = &cache_config(upload->transfer.cache)->bucket;

    TEXT_COPY(upload->key, slice_of(row->key));
    upload->object = row->entry.object;
    parcel_write_label(row->key, &row->entry, bucket->keys.signing, &upload->label);
}

/*
 * Returns false at the end of a pass. An entry that cannot be sent now is left for the next pass.
 */
static bool send_next(struct pkgcache *cache)
{
    static const struct transfer_calls calls = {.done = on_sent};
    struct fleet *fleet = &cache->fleet;
    struct upload *upload = malloc(sizeof(*upload));

    if (!upload)
        return false;
    *upload =
        (struct upload){{cache, &calls, .body.file = -1}, .label = BUFFER_UP_TO(PARCEL_LABEL_MAX)};

    const bool has_one =
        store_visit_unshared(&cache->store, fleet->last_sent, PARCEL_SIZE_MAX, fill, upload);
    const uint64_t size = upload->object.size;
    const int file = size > 0 ? store_peek(&cache->store, &upload->object) : -1;
    upload->transfer.body = (struct transfer_body){buffer_slice(&upload->label), file, size, 0};
    if (has_one)
        TEXT_COPY(fleet->last_sent, slice_of(upload->key));
    if (!has_one || upload->label.failed || (size > 0 && file < 0)) {
        release(upload);
        return has_one;
    }
    fleet->upload_count++;
    fleet_address(cache, upload->key, &upload->transfer);
    transfer_start(&upload->transfer);
    return true;
}

/*
 * A new pass starts only after the last upload of the previous one, so no entry is sent twice at
 * once.
 */
static void send_more(void *owner)
{
    struct pkgcache *cache = owner;
    struct fleet *fleet = &cache->fleet;
    const bool may_send = fleet_is_up(cache, FLEET_WRITING) && fleet->upload_count < UPLOADS_MAX;

    if (fleet->has_ended_pass && fleet->upload_count == 0) {
        fleet->has_ended_pass = false;
        fleet->last_sent[0] = '\0';
    }
    if (may_send && !fleet->has_ended_pass)
        fleet->has_ended_pass = !send_next(cache);
    timer_start(&fleet->sending, may_send && !fleet->has_ended_pass ? 0 : POLL_MS);
}

void outbox_init(struct pkgcache *cache)
{
    timer_init(&cache->fleet.sending, cache->worker.loop, send_more, cache);
    timer_start(&cache->fleet.sending, 0);
}
