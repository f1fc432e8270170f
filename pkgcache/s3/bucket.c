#include "pkgcache/s3/bucket.h"

#include "lib/base/clock.h"
#include "lib/base/log.h"
#include "pkgcache/s3/object.h"

enum {
    BACK_OFF_MS = 15000
};

bool s3_is_configured(const struct pkgcache *cache)
{
    return cache_config(cache)->bucket.url[0] != '\0';
}

bool s3_is_trusted(const struct pkgcache *cache)
{
    return s3_is_configured(cache) && cache_config(cache)->bucket.keys.signing[0] != '\0';
}

bool s3_is_available(const struct pkgcache *cache, enum s3_direction direction)
{
    return s3_is_configured(cache) &&
           clock_now_ms() >= cache->s3_health->down_until_ms[direction] &&
           (direction == S3_READING || !cache_config(cache)->bucket.is_read_only);
}

void s3_prepare_transfer(struct pkgcache *cache, const char *key, struct cache_transfer *transfer)
{
    transfer->cache = cache;
    transfer->options = (struct fetch_options){.in_bucket = true};
    s3_object_url(&cache_config(cache)->bucket, key, transfer->url, sizeof(transfer->url));
}

void s3_note_outcome(const struct cache_transfer *transfer)
{
    struct pkgcache *cache = transfer->cache;
    const bool is_down = error_is_upstream(&transfer->error);
    uint64_t *down_until_ms =
        &cache->s3_health->down_until_ms[transfer->body.head.size > 0 ? S3_WRITING : S3_READING];
    struct record record;

    if (is_down && *down_until_ms == 0) {
        record_begin_alert(&record, NULL, REASON_BUCKET_FAILED, transfer->error.text);
        recorder_write_best_effort(&cache->worker.recorder, &record);
        log_line("%s: %s", reason_describe(REASON_BUCKET_FAILED)->meaning, transfer->error.text);
    }
    *down_until_ms = is_down ? clock_now_ms() + BACK_OFF_MS : 0;
}
