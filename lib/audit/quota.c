#include "lib/audit/quota.h"

#include "lib/base/text.h"

enum {
    SHARE_DIVISOR = 64 /* a sandbox gets 1/64 of a congested ring */
};

struct record_quota *record_quota_get(struct table *quotas, const struct record_view *record)
{
    const struct slice sandbox = record_text(record, FIELD_SANDBOX);
    struct table_entry *entry = table_find(quotas, sandbox);

    if (entry)
        return CONTAINER_OF(entry, struct record_quota, entry);

    struct record_quota *quota = calloc(1, sizeof(*quota));
    if (!quota)
        return NULL;
    quota->denial_tokens = QUOTA_DENIAL_BURST;
    TEXT_COPY(quota->sandbox, sandbox);
    if (table_add(quotas, &quota->entry, slice_of(quota->sandbox)) == 0)
        return quota;
    free(quota);
    return NULL;
}

static void reset_if_drained(struct record_quota *quota, const struct ring *ring)
{
    if (ring_tail(ring) > quota->congested_since)
        quota->congested_bytes = 0;
}

bool record_quota_admit(struct table *quotas, const struct ring *ring, struct slice body)
{
    struct record_view record;

    if (ring_head(ring) - ring_tail(ring) + ring->reserved < ring->capacity / 2 ||
        record_read(body, ~0U, &record) < 0 || !record_has(&record, FIELD_SANDBOX))
        return true;

    struct record_quota *quota = record_quota_get(quotas, &record);
    if (!quota)
        return false;
    reset_if_drained(quota, ring);
    if (quota->congested_bytes == 0)
        quota->congested_since = ring_head(ring);
    if (quota->congested_bytes >= ring->capacity / SHARE_DIVISOR)
        return false;
    quota->congested_bytes += body.size;
    return true;
}

bool record_quota_may_reserve(const struct ring *ring, size_t held)
{
    return ring->reserved < ring->capacity / 2 || held < ring->capacity / SHARE_DIVISOR;
}

bool record_quota_may_take_slot(const struct ring *ring, size_t held)
{
    return ring->slots_used < ring->slot_count / 2 || held < ring->slot_count / SHARE_DIVISOR;
}

void record_quotas_refill(struct table *quotas, const struct ring *ring)
{
    LIST_EACH(link, &quotas->by_use) {
        struct record_quota *quota = CONTAINER_OF(link, struct record_quota, entry.by_use);
        quota->denial_tokens =
            MIN(quota->denial_tokens + QUOTA_DENIALS_PER_SECOND, QUOTA_DENIAL_BURST);
        reset_if_drained(quota, ring);
        if (quota->denial_tokens == QUOTA_DENIAL_BURST && quota->groups == 0 &&
            quota->congested_bytes == 0) {
            table_remove(quotas, &quota->entry);
            free(quota);
        }
    }
}
