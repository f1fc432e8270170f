#include "auditd/writer/alerts.h"

#include "tests/unit/unit.h"

static void watch(struct alert_monitor *alerts, const struct record *record)
{
    struct record_view view;

    assert_ok(record_read(buffer_slice(&record->body), ~0U, &view));
    alert_monitor_observe(alerts, NULL, 1, &view);
}

static void watch_denial(struct alert_monitor *alerts, const struct identity *sandbox)
{
    struct record record;

    record_begin(&record, RECORD_CONNECT, sandbox);
    record_add_verdict(&record, VERDICT_DENY, REASON_NAME_LIMIT);
    watch(alerts, &record);
}

static void watch_event(struct alert_monitor *alerts, const struct identity *sandbox,
                        const char *event)
{
    struct record record;

    record_begin(&record, RECORD_SANDBOX, sandbox);
    record_add_text(&record, FIELD_EVENT, event);
    watch(alerts, &record);
}

TEST(counters_are_freed_with_their_sandbox)
{
    static const struct settings no_thresholds;
    static const struct identity attached = {.id = "sb-1"}, launched = {.id = "sb-2"};
    static struct alert_monitor alerts = {.settings = &no_thresholds};

    watch_denial(&alerts, &attached);
    watch_denial(&alerts, &launched);
    watch_event(&alerts, &launched, "policy");
    watch_event(&alerts, &launched, "stop");
    assert_int_equal(alerts.by_sandbox.count, 2);
    watch_event(&alerts, &attached, "detach");
    watch_event(&alerts, &attached, "detach");
    assert_int_equal(alerts.by_sandbox.count, 1);
    watch_event(&alerts, &launched, "remove");
    assert_int_equal(alerts.by_sandbox.count, 0);
}
