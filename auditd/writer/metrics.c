#include "auditd/writer/metrics.h"

static void add_package(struct log_counts *counts, const struct record_view *record)
{
    const struct slice cache = record_text(record, FIELD_CACHE);

    counts->package_hits += slice_is(cache, "hit");
    counts->package_misses += slice_is(cache, "miss");
    counts->package_bytes += cache.size > 0 ? record_number(record, FIELD_SIZE) : 0;
}

void log_metrics_add(struct log_counts *counts, const struct record_view *record)
{
    const uint64_t reason = record_number(record, FIELD_REASON);
    const bool is_loss = reason == REASON_RECORDS_LOST;
    const uint64_t weight = is_loss ? 1 : record_event_count(record);

    counts->events[record->type][record_has(record, FIELD_VERDICT)
                                     ? record_number(record, FIELD_VERDICT)
                                     : VERDICT_COUNT] += weight;
    if (is_loss)
        counts->lost += record_event_count(record);
    if (record_is_denial(record))
        counts->denials[reason] += weight;
    if (record->type == RECORD_ALERT)
        counts->alerts[reason] += weight;
    if (record->type == RECORD_PACKAGE)
        add_package(counts, record);
    if (record->type == RECORD_CLOSE) {
        counts->bytes_up += record_number(record, FIELD_BYTES_UP);
        counts->bytes_down += record_number(record, FIELD_BYTES_DOWN);
    }
}
