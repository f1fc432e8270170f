#include "pkgcache/s3/get.h"

#include "pkgcache/s3/bucket.h"
#include "pkgcache/s3/object.h"

struct s3_get {
    struct cache_transfer transfer;
    const char *key;
    struct temp_file *temp;
    const struct s3_get_callbacks *callbacks;
    void *owner;

    struct buffer header;
    struct store_entry entry; /* its metadata points into `header` */
    bool has_header;
};

/* Collects the header. Returns the part of `bytes` that follows the header. */
static struct slice take_header(struct s3_get *get, struct slice bytes)
{
    const struct s3_bucket *bucket = &cache_config(get->transfer.cache)->bucket;
    const size_t earlier = buffer_size(&get->header);

    buffer_add(&get->header, slice_head(bytes, S3_HEADER_MAX - earlier));

    struct slice rest = buffer_slice(&get->header);
    const int status = s3_object_read_header(&rest, get->key, bucket->keys.signing, &get->entry);
    if (get->header.failed)
        get->transfer.error.reason = REASON_BUSY;
    else if (status == -EBADMSG)
        get->transfer.error.reason = REASON_HASH_MISMATCH;
    else if (status == 0 && !get->callbacks->accepts(get->owner, &get->entry))
        get->transfer.error.reason = REASON_NOT_IN_REGISTRY;
    else if ((get->has_header = status == 0))
        return slice_skip(bytes, buffer_size(&get->header) - rest.size - earlier);
    return SLICE("");
}

static void on_data(struct cache_transfer *transfer, struct slice bytes)
{
    struct s3_get *get = CONTAINER_OF(transfer, struct s3_get, transfer);

    if (!get->has_header)
        bytes = take_header(get, bytes);
    if (bytes.size > get->entry.object.size - get->temp->object.size)
        transfer->error.reason = REASON_HASH_MISMATCH;
    else if (temp_file_write(get->temp, bytes) < 0)
        transfer->error.reason = REASON_CACHE_FAILED;
}

static enum s3_get_outcome classify_outcome(struct s3_get *get)
{
    const struct store_entry *entry = &get->entry;

    switch (get->transfer.error.reason) {
    case REASON_NONE:
        temp_file_finish(get->temp);
        return get->has_header && (entry->kind == ENTRY_ABSENCE ||
                                   digest_equal(&get->temp->object.digest, &entry->object.digest))
                   ? S3_GET_COMPLETE
                   : S3_GET_CORRUPT;
    case REASON_HASH_MISMATCH:
        return S3_GET_CORRUPT;
    case REASON_NOT_IN_REGISTRY:
        return S3_GET_NOT_FOUND;
    default:
        return S3_GET_FAILED;
    }
}

static void on_transfer_done(struct cache_transfer *transfer)
{
    struct s3_get *get = CONTAINER_OF(transfer, struct s3_get, transfer);

    s3_note_outcome(transfer);
    get->callbacks->done(get->owner, classify_outcome(get), &get->entry);
    buffer_free(&get->header);
    free(get);
}

int s3_get_start(struct pkgcache *cache, const char *key, const struct fetch_context *fetch_context,
                 struct temp_file *temp, const struct s3_get_callbacks *callbacks, void *owner)
{
    static const struct transfer_callbacks transfer_callbacks = {on_data, on_transfer_done};
    struct s3_get *get = malloc(sizeof(*get));

    if (!get)
        return -ENOMEM;
    *get = (struct s3_get){{.callbacks = &transfer_callbacks, .fetch_context = *fetch_context},
                           key,
                           temp,
                           callbacks,
                           owner,
                           .header = BUFFER_UP_TO(S3_HEADER_MAX)};
    s3_prepare_transfer(cache, key, &get->transfer);
    transfer_start(&get->transfer);
    return 0;
}
