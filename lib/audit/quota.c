#include "lib/audit/quota.h"

#include "lib/base/text.h"

enum {
    SHARES = 64 /* of a crowded ring, one sandbox gets one */
};

struct allowance *allowance_for(struct table *all, const struct record_view *record)
{
    const struct slice sandbox = record_text(record, FIELD_SANDBOX);
    struct table_entry *known = table_find(all, sandbox);

    if (known)
        return CONTAINER_OF(known, struct allowance, entry);

    struct allowance *allowance = calloc(1, sizeof(*allowance));
    if (!allowance)
        return NULL;
    allowance->denials = ALLOWANCE_DENIAL_BURST;
    TEXT_COPY(allowance->sandbox, sandbox);
    if (table_add(all, &allowance->entry, slice_of(allowance->sandbox)) == 0)
        return allowance;
    free(allowance);
    return NULL;
}

static void forget_drained(struct allowance *allowance, const struct ring *ring)
{
    if (ring_tail(ring) > allowance->crowding_from)
        allowance->crowding = 0;
}

bool allowance_admit(struct table *all, const struct ring *ring, struct slice body)
{
    struct record_view record;

    if (ring_head(ring) - ring_tail(ring) + ring->reserved < ring->capacity / 2 ||
        record_read(body, ~0U, &record) < 0 || !record_has(&record, FIELD_SANDBOX))
        return true;

    struct allowance *allowance = allowance_for(all, &record);
    if (!allowance)
        return false;
    forget_drained(allowance, ring);
    if (allowance->crowding == 0)
        allowance->crowding_from = ring_head(ring);
    if (allowance->crowding >= ring->capacity / SHARES)
        return false;
    allowance->crowding += body.size;
    return true;
}

bool allowance_may_reserve(const struct ring *ring, size_t held)
{
    return ring->reserved < ring->capacity / 2 || held < ring->capacity / SHARES;
}

bool allowance_may_park(const struct ring *ring, size_t held)
{
    return ring->parked < ring->parking_count / 2 || held < ring->parking_count / SHARES;
}

void allowances_renew(struct table *all, const struct ring *ring)
{
    LIST_EACH(link, &all->by_use) {
        struct allowance *allowance = CONTAINER_OF(link, struct allowance, entry.by_use);
        allowance->denials =
            MIN(allowance->denials + ALLOWANCE_DENIALS_PER_SECOND, ALLOWANCE_DENIAL_BURST);
        forget_drained(allowance, ring);
        if (allowance->denials == ALLOWANCE_DENIAL_BURST && allowance->folds == 0 &&
            allowance->crowding == 0) {
            table_remove(all, &allowance->entry);
            free(allowance);
        }
    }
}
