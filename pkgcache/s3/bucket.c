#include "pkgcache/s3/bucket.h"

#include "lib/base/clock.h"
#include "lib/base/log.h"
#include "pkgcache/s3/object.h"

enum {
    REST_MS = 15000
};

bool fleet_exists(const struct pkgcache *cache)
{
    return cache_config(cache)->bucket.url[0] != '\0';
}

bool fleet_is_trusted(const struct pkgcache *cache)
{
    return fleet_exists(cache) && cache_config(cache)->bucket.keys.signing[0] != '\0';
}

bool fleet_is_up(const struct pkgcache *cache, enum fleet_way way)
{
    return fleet_exists(cache) && clock_now_ms() >= cache->s3_health->down_until_ms[way] &&
           (way == FLEET_READING || !cache_config(cache)->bucket.is_read_only);
}

void fleet_address(struct pkgcache *cache, const char *key, struct transfer *transfer)
{
    transfer->cache = cache;
    transfer->manner = (struct manner){.in_bucket = true};
    parcel_locate(&cache_config(cache)->bucket, key, transfer->url, sizeof(transfer->url));
}

void fleet_note_outcome(const struct transfer *transfer)
{
    struct pkgcache *cache = transfer->cache;
    const bool is_down = error_is_upstream(&transfer->error);
    uint64_t *down_until_ms =
        &cache->s3_health
             ->down_until_ms[transfer->body.head.size > 0 ? FLEET_WRITING : FLEET_READING];
    struct record record;

    if (is_down && *down_until_ms == 0) {
        record_begin_alert(&record, NULL, REASON_BUCKET_FAILED, transfer->error.text);
        recorder_note(&cache->worker.recorder, &record);
        log_line("%s: %s", reason_describe(REASON_BUCKET_FAILED)->meaning, transfer->error.text);
    }
    *down_until_ms = is_down ? clock_now_ms() + REST_MS : 0;
}
