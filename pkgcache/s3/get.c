#include "pkgcache/s3/get.h"

#include "pkgcache/s3/bucket.h"
#include "pkgcache/s3/object.h"

struct retrieval {
    struct transfer transfer;
    const char *key;
    struct draft *draft;
    const struct retrieval_calls *calls;
    void *owner;

    struct buffer label;
    struct entry entry; /* its metadata points into `header` */
    bool has_label;
};

/* Collects the header. Returns the part of `bytes` that follows the header. */
static struct slice take_label(struct retrieval *retrieval, struct slice bytes)
{
    const struct bucket *bucket = &cache_config(retrieval->transfer.cache)->bucket;
    const size_t earlier = buffer_size(&retrieval->label);

    buffer_add(&retrieval->label, slice_head(bytes, PARCEL_LABEL_MAX - earlier));

    struct slice rest = buffer_slice(&retrieval->label);
    const int status =
        parcel_read_label(&rest, retrieval->key, bucket->keys.signing, &retrieval->entry);
    if (retrieval->label.failed)
        retrieval->transfer.error.reason = REASON_BUSY;
    else if (status == -EBADMSG)
        retrieval->transfer.error.reason = REASON_HASH_MISMATCH;
    else if (status == 0 && !retrieval->calls->wants(retrieval->owner, &retrieval->entry))
        retrieval->transfer.error.reason = REASON_NOT_IN_REGISTRY;
    else if ((retrieval->has_label = status == 0))
        return slice_skip(bytes, buffer_size(&retrieval->label) - rest.size - earlier);
    return SLICE("");
}

static void on_data(struct transfer *transfer, struct slice bytes)
{
    struct retrieval *retrieval = CONTAINER_OF(transfer, struct retrieval, transfer);

    if (!retrieval->has_label)
        bytes = take_label(retrieval, bytes);
    if (bytes.size > retrieval->entry.object.size - retrieval->draft->object.size)
        transfer->error.reason = REASON_HASH_MISMATCH;
    else if (draft_write(retrieval->draft, bytes) < 0)
        transfer->error.reason = REASON_CACHE_FAILED;
}

static enum retrieved judge(struct retrieval *retrieval)
{
    const struct entry *entry = &retrieval->entry;

    switch (retrieval->transfer.error.reason) {
    case REASON_NONE:
        draft_finish(retrieval->draft);
        return retrieval->has_label &&
                       (entry->kind == ENTRY_ABSENCE ||
                        digest_equal(&retrieval->draft->object.digest, &entry->object.digest))
                   ? RETRIEVED_WHOLE
                   : RETRIEVED_SPOILT;
    case REASON_HASH_MISMATCH:
        return RETRIEVED_SPOILT;
    case REASON_NOT_IN_REGISTRY:
        return RETRIEVED_NOTHING;
    default:
        return RETRIEVED_NO_ANSWER;
    }
}

static void on_done(struct transfer *transfer)
{
    struct retrieval *retrieval = CONTAINER_OF(transfer, struct retrieval, transfer);

    fleet_note_outcome(transfer);
    retrieval->calls->done(retrieval->owner, judge(retrieval), &retrieval->entry);
    buffer_free(&retrieval->label);
    free(retrieval);
}

int retrieval_start(struct pkgcache *cache, const char *key, const struct errand *errand,
                    struct draft *draft, const struct retrieval_calls *calls, void *owner)
{
    static const struct transfer_calls transfer_calls = {on_data, on_done};
    struct retrieval *retrieval = malloc(sizeof(*retrieval));

    if (!retrieval)
        return -ENOMEM;
    *retrieval =
        (struct retrieval){{.calls = &transfer_calls, .errand = *errand}, key, draft, calls, owner,
                           .label = BUFFER_UP_TO(PARCEL_LABEL_MAX)};
    fleet_address(cache, key, &retrieval->transfer);
    transfer_start(&retrieval->transfer);
    return 0;
}
