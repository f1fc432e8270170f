#include "auditd/writer/alerts.h"

#include <inttypes.h>

#include "auditd/writer/metrics.h"
#include "lib/audit/window.h"
#include "lib/base/hash.h"
#include "lib/base/text.h"
#include "lib/formats/units.h"

enum {
    /*
     * A name looks like a DNS tunnel if it has this many characters before its last two labels.
     * Names of buckets and load balancers do too, but a sandbox uses few of those.
     */
    TUNNEL_NAME_MIN = 30,
    NAMES_REMEMBERED = 32,
};

struct alert_counters {
    struct table_entry entry;
    char id[sizeof(((struct identity *)0)->id)];
    struct alert_window windows[RATE_ALERT_COUNT];
    uint32_t long_names[NAMES_REMEMBERED];
};

static void free_counters(struct alert_monitor *alerts, struct table_entry *entry)
{
    if (!entry)
        return;
    table_remove(&alerts->by_sandbox, entry);
    free(CONTAINER_OF(entry, struct alert_counters, entry));
}

static struct alert_counters *get_counters(struct alert_monitor *alerts, struct slice id)
{
    struct table_entry *entry = table_find(&alerts->by_sandbox, id);

    if (entry) {
        table_touch(&alerts->by_sandbox, entry);
        return CONTAINER_OF(entry, struct alert_counters, entry);
    }
    if (alerts->by_sandbox.count > SANDBOXES_MAX) /* some removal records were lost */
        free_counters(alerts, table_oldest(&alerts->by_sandbox));

    struct alert_counters *counters = calloc(1, sizeof(*counters));
    if (counters && TEXT_COPY(counters->id, id) &&
        table_add(&alerts->by_sandbox, &counters->entry, slice_of(counters->id)) == 0)
        return counters;
    free(counters);
    return NULL;
}

static void add_alert(struct audit_log *log, enum rate_alert burst, uint64_t time_us,
                      const struct record_view *cause, uint64_t count)
{
    static const enum reason reasons[RATE_ALERT_COUNT] = {
        REASON_DENIAL_BURST, REASON_PRIVATE_ATTEMPT, REASON_SPOOFING, REASON_DNS_TUNNEL};
    static const enum field copied[] = {FIELD_SANDBOX, FIELD_SANDBOX_NAME, FIELD_TENANT,
                                        FIELD_HOST,    FIELD_ADDRESS,      FIELD_PORT};
    struct record record;
    char detail[80];

    record_begin(&record, RECORD_ALERT, NULL);
    for (size_t i = 0; i < ARRAY_SIZE(copied); i++)
        record_add_slice(&record, copied[i], record_text(cause, copied[i]));
    record_add_reason(&record, reasons[burst]);
    TEXT_FORMAT(detail, "%" PRIu64 " within %s", count,
                units_format_duration(log->config->alerts.rates[burst].window_ms).text);
    record_add_text(&record, FIELD_DETAIL, count > 1 ? detail : "");
    log_add_internal(log, time_us, &record);
}

static bool is_metadata_name(struct slice host)
{
    return slice_is(host, "metadata.google.internal") || slice_is(host, "metadata.goog") ||
           slice_is(host, "instance-data") || slice_is(host, "instance-data.ec2.internal");
}

/* If no rule allows an address, the reason is only "not allowed", so classify the address here. */
static bool is_private_attempt(const struct settings *settings, const struct record_view *record)
{
    const uint64_t reason = record_number(record, FIELD_REASON);
    struct address address;

    if (reason == REASON_PRIVATE_ADDRESS || reason == REASON_SPECIAL_ADDRESS ||
        is_metadata_name(record_text(record, FIELD_HOST)))
        return true;
    if (record->type == RECORD_DROP || record_has(record, FIELD_HOST) ||
        !record_has(record, FIELD_ADDRESS))
        return false;
    slice_copy(record_text(record, FIELD_ADDRESS), &address, sizeof(address));
    if (address_is_ipv4(&address) &&
        (address_to_ipv4(&address) == 0 ||
         ipv4_range_contains(settings->config.stand_ins, address_to_ipv4(&address)) ||
         address_to_ipv4(&address) == config_gateway_address(&settings->config)))
        return false;
    return address_filter_classify(&settings->address_filter, &address) != ADDRESS_PUBLIC;
}

static bool has_long_name(const struct record_view *record)
{
    struct slice below = record_text(record, FIELD_HOST);

    /* A query with no verdict is a reverse lookup or a search-list attempt, and went nowhere. */
    return record->type == RECORD_DNS && record_has(record, FIELD_VERDICT) &&
           below.size > TUNNEL_NAME_MIN && slice_cut_last(below, '.', &below, NULL) &&
           slice_cut_last(below, '.', &below, NULL) && below.size >= TUNNEL_NAME_MIN;
}

static bool is_new_name(struct alert_counters *counters, struct slice name)
{
    const uint32_t hash = (uint32_t)hash_stable(name, (uintptr_t)counters);

    for (size_t i = 0; i < NAMES_REMEMBERED; i++)
        if (counters->long_names[i] == hash)
            return false;
    memmove(counters->long_names + 1, counters->long_names,
            sizeof(counters->long_names) - sizeof(hash));
    counters->long_names[0] = hash;
    return true;
}

static bool is_last_of_sandbox(const struct record_view *record)
{
    return record->type == RECORD_SANDBOX &&
           (slice_is(record_text(record, FIELD_EVENT), "detach") ||
            slice_is(record_text(record, FIELD_EVENT), "remove"));
}

void alert_monitor_observe(struct alert_monitor *alerts, struct audit_log *log, uint64_t time_us,
                           const struct record_view *record)
{
    if (is_last_of_sandbox(record)) {
        free_counters(alerts, table_find(&alerts->by_sandbox, record_text(record, FIELD_SANDBOX)));
        return;
    }

    const bool is_denial = record_is_denial(record), is_long = has_long_name(record);
    struct alert_counters *counters = (is_denial || is_long) && record_has(record, FIELD_SANDBOX)
                                          ? get_counters(alerts, record_text(record, FIELD_SANDBOX))
                                          : NULL;
    if (!counters)
        return;

    const struct alert_settings *settings = &alerts->settings->config.alerts;
    const uint64_t reason = record_number(record, FIELD_REASON),
                   weight = record_event_count(record);
    const uint64_t weights[RATE_ALERT_COUNT] = {
        [RATE_ALERT_DENIALS] = is_denial ? weight : 0,
        [RATE_ALERT_PRIVATE_ADDRESSES] =
            is_denial && is_private_attempt(alerts->settings, record) ? weight : 0,
        [RATE_ALERT_SPOOFING] = reason == REASON_SPOOFED_SOURCE ? weight : 0,
        [RATE_ALERT_DNS_TUNNEL] =
            reason == REASON_NAME_LIMIT || reason == REASON_NAME_RATE ||
            (is_long && is_new_name(counters, record_text(record, FIELD_HOST))),
    };

    for (enum rate_alert burst = 0; burst < RATE_ALERT_COUNT; burst++) {
        const uint64_t count = alert_window_add(&counters->windows[burst], &settings->rates[burst],
                                                settings->repeat_ms, time_us, weights[burst]);
        if (count > 0)
            add_alert(log, burst, time_us, record, count);
    }
}
