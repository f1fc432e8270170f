/* What each sandbox may take of one producer's ring, so that its flood costs the others nothing. */
#pragma once

#include "lib/audit/record.h"
#include "lib/audit/ring.h"
#include "lib/base/table.h"

enum {
    /* Records of denials that name their target. The rest are only counted. */
    QUOTA_DENIAL_BURST = 2000,
    QUOTA_DENIALS_PER_SECOND = 100,
    QUOTA_GROUPS_MAX = 2048,
};

struct record_quota {
    struct table_entry entry;
    char sandbox[sizeof(((struct identity *)0)->id)];
    int denial_tokens; /* that are left */
    size_t groups;
    /* What it has written, from that position on, to a ring that was over half full. */
    uint64_t congested_since, congested_bytes;
};

/* Makes one if need be. NULL if there is no memory. */
struct record_quota *record_quota_get(struct table *quotas, const struct record_view *record);

/* Whether its share of the ring has room for this body, which is then counted. */
bool record_quota_admit(struct table *quotas, const struct ring *ring, struct slice body);

/* For a sandbox that holds that many bytes of the ring already, or that many parking places. */
bool record_quota_may_reserve(const struct ring *ring, size_t held);
bool record_quota_may_take_slot(const struct ring *ring, size_t held);

/* Once a second. Those that have nothing to remember are freed. */
void record_quotas_refill(struct table *quotas, const struct ring *ring);
