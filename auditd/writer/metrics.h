/* The totals that /metrics shows, which are updated as records are added to the log. */
#pragma once

#include "lib/ipc/message.h"

void log_metrics_add(struct log_counts *counts, const struct record_view *record);

/* Returns how many events a record stands for: more than one if it was coalesced. */
static inline uint64_t record_event_count(const struct record_view *record)
{
    return record_has(record, FIELD_REPEATS) ? record_number(record, FIELD_REPEATS) : 1;
}

static inline bool record_is_denial(const struct record_view *record)
{
    return record_has(record, FIELD_VERDICT) &&
           record_number(record, FIELD_VERDICT) != VERDICT_ALLOW;
}
