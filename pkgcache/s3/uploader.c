#include "pkgcache/s3/uploader.h"

#include <openssl/evp.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/formats/base64.h"
#include "pkgcache/s3/bucket.h"
#include "pkgcache/s3/object.h"

/* S3's limit for a single PUT. */
#define S3_FILE_SIZE_MAX (5 * GIB - S3_HEADER_MAX)

enum {
    UPLOADS_MAX = 4,
    POLL_MS = 500,
};

struct bucket_upload {
    struct cache_transfer transfer;
    char key[KEY_MAX];
    struct store_object object;
    struct buffer header;
    struct s3_uploader *uploader;
    struct offload_task hashing;
};

static void release(struct bucket_upload *upload)
{
    fd_close(&upload->transfer.body.file);
    buffer_free(&upload->header);
    free(upload);
}

static void on_sent(struct cache_transfer *transfer)
{
    struct bucket_upload *upload = CONTAINER_OF(transfer, struct bucket_upload, transfer);
    struct pkgcache *cache = transfer->cache;

    s3_note_outcome(transfer);
    if (transfer->error.reason == REASON_NONE)
        store_mark_shared(&cache->store, upload->key, &upload->object);
    upload->uploader->upload_count--;
    timer_start(&upload->uploader->timer, transfer->error.reason == REASON_NONE ? 0 : POLL_MS);
    release(upload);
}

/* A bucket with Object Lock takes no upload without a checksum. Runs on a helper thread. */
static void compute_md5(struct offload_task *task)
{
    struct transfer_body *body = &CONTAINER_OF(task, struct bucket_upload, hashing)->transfer.body;
    EVP_MD_CTX *context = EVP_MD_CTX_new();
    bool is_ok = context && EVP_DigestInit(context, EVP_md5()) &&
                 EVP_DigestUpdate(context, body->head.data, body->head.size);
    char piece[64 * KIB];
    uint8_t md5[16];

    for (uint64_t offset = 0; is_ok && offset < body->file_size;) {
        const ssize_t size = pread(body->file, piece, sizeof(piece), (off_t)offset);
        is_ok = size > 0 && EVP_DigestUpdate(context, piece, (size_t)size);
        offset += (uint64_t)size;
    }
    if (is_ok && EVP_DigestFinal(context, md5, NULL))
        base64_encode(SLICE_OF_OBJECT(md5), body->md5, sizeof(body->md5));
    EVP_MD_CTX_free(context);
}

static void start_transfer(struct offload_task *task)
{
    struct bucket_upload *upload = CONTAINER_OF(task, struct bucket_upload, hashing);

    s3_prepare_transfer(upload->transfer.cache, upload->key, &upload->transfer);
    transfer_start(&upload->transfer);
}

static void prepare_upload(void *context, const struct store_row *row)
{
    struct bucket_upload *upload = context;
    const struct s3_bucket *bucket = &cache_config(upload->transfer.cache)->bucket;

    TEXT_COPY(upload->key, slice_of(row->key));
    upload->object = row->entry.object;
    s3_object_write_header(row->key, &row->entry, bucket->keys.signing, &upload->header);
}

/*
 * Returns false at the end of a pass. An entry that cannot be sent now is left for the next pass.
 */
static bool send_next(struct s3_uploader *uploader)
{
    static const struct transfer_callbacks callbacks = {.done = on_sent};
    struct pkgcache *cache = uploader->cache;
    struct bucket_upload *upload = malloc(sizeof(*upload));

    if (!upload)
        return false;
    *upload = (struct bucket_upload){{cache, &callbacks, .body.file = -1},
                                     .header = BUFFER_UP_TO(S3_HEADER_MAX),
                                     .uploader = uploader,
                                     .hashing = {.work = compute_md5, .done = start_transfer}};

    const bool has_entry = store_visit_unshared(&cache->store, uploader->last_sent,
                                                S3_FILE_SIZE_MAX, prepare_upload, upload);
    const uint64_t size = upload->object.size;
    const int file = size > 0 ? store_peek_object(&cache->store, &upload->object) : -1;
    upload->transfer.body =
        (struct transfer_body){buffer_slice(&upload->header), file, .file_size = size};
    if (has_entry)
        TEXT_COPY(uploader->last_sent, slice_of(upload->key));
    if (!has_entry || upload->header.failed || (size > 0 && file < 0) ||
        offload_submit(cache_helper_for(cache, size), &upload->hashing) < 0) {
        release(upload);
        return has_entry;
    }
    uploader->upload_count++;
    return true;
}

/*
 * A new pass starts only after the last upload of the previous one, so no entry is sent twice at
 * once.
 */
static void send_more(void *owner)
{
    struct s3_uploader *uploader = owner;
    const bool may_send =
        s3_is_available(uploader->cache, S3_WRITING) && uploader->upload_count < UPLOADS_MAX;

    if (uploader->has_ended_pass && uploader->upload_count == 0) {
        uploader->has_ended_pass = false;
        uploader->last_sent[0] = '\0';
    }
    if (may_send && !uploader->has_ended_pass)
        uploader->has_ended_pass = !send_next(uploader);
    timer_start(&uploader->timer, may_send && !uploader->has_ended_pass ? 0 : POLL_MS);
}

void s3_uploader_start(struct s3_uploader *uploader, struct pkgcache *cache)
{
    *uploader = (struct s3_uploader){.cache = cache};
    timer_init(&uploader->timer, cache->worker.loop, send_more, uploader);
    timer_start(&uploader->timer, 0);
}
