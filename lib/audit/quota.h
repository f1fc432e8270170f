/* What each sandbox may take of one producer's ring, so that its flood costs the others nothing. */
#pragma once

#include "lib/audit/record.h"
#include "lib/audit/ring.h"
#include "lib/base/table.h"

enum {
    /* Records of denials that name their target. The rest are only counted. */
    ALLOWANCE_DENIAL_BURST = 2000,
    ALLOWANCE_DENIALS_PER_SECOND = 100,
    ALLOWANCE_FOLDS = 2048,
};

struct allowance {
    struct table_entry entry;
    char sandbox[sizeof(((struct identity *)0)->id)];
    int denials; /* that are left */
    size_t folds;
    /* What it has written, from that position on, to a ring that was over half full. */
    uint64_t crowding_from, crowding;
};

/* Makes one if need be. NULL if there is no memory. */
struct allowance *allowance_for(struct table *all, const struct record_view *record);

/* Whether its share of the ring has room for this body, which is then counted. */
bool allowance_admit(struct table *all, const struct ring *ring, struct slice body);

/* For a sandbox that holds that many bytes of the ring already, or that many parking places. */
bool allowance_may_reserve(const struct ring *ring, size_t held);
bool allowance_may_park(const struct ring *ring, size_t held);

/* Once a second. Those that have nothing to remember are freed. */
void allowances_renew(struct table *all, const struct ring *ring);
