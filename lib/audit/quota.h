/*
 * Per-sandbox quotas on one producer's ring, so that a sandbox which floods the ring does not cost
 * other sandboxes their records. The limits on space apply only while the ring is congested, which
 * means more than half full.
 */
#pragma once

#include "lib/audit/record.h"
#include "lib/audit/ring.h"
#include "lib/base/table.h"

enum {
    /*
     * A token bucket for denial records that name their target. Further denials are only counted.
     */
    QUOTA_DENIAL_BURST = 2000,
    QUOTA_DENIALS_PER_SECOND = 100,
    /* Groups of coalesced records that one sandbox may have (recorder.h). */
    QUOTA_GROUPS_MAX = 2048,
};

struct record_quota {
    struct table_entry entry;
    char sandbox[sizeof(((struct identity *)0)->id)];
    int denial_tokens; /* left in the bucket */
    size_t groups;
    /* The sandbox has written `congested_bytes` to a congested ring since that ring position. */
    uint64_t congested_since, congested_bytes;
};

/* Finds or creates the quota of the record's sandbox. The table owns it. NULL if out of memory. */
struct record_quota *record_quota_get(struct table *quotas, const struct record_view *record);

/* Returns whether the sandbox's quota has room for this record body, and if so charges the body. */
bool record_quota_admit(struct table *quotas, const struct ring *ring, struct slice body);

/* Whether a sandbox that already holds `held` reserved bytes, or `held` slots, may take more. */
bool record_quota_may_reserve(const struct ring *ring, size_t held);
bool record_quota_may_take_slot(const struct ring *ring, size_t held);

/* Call once a second. Refills the token buckets, and frees the quotas that are back at rest. */
void record_quotas_refill(struct table *quotas, const struct ring *ring);
