#include "lib/policy/describe/packages.h"

#include <inttypes.h>

#include "lib/base/clock.h"
#include "lib/policy/package_rules.h"

/* Uses the largest unit that represents the age exactly. */
static json_t *describe_age(uint64_t ms)
{
    static const struct {
        const char *name;
        uint64_t ms;
    } units[] = {{"d", 86400000}, {"h", 3600000}, {"m", 60000}, {"s", 1000}, {"ms", 1}};
    size_t i = 0;

    while (ms % units[i].ms != 0)
        i++;
    return json_sprintf("%" PRIu64 "%s", ms / units[i].ms, units[i].name);
}

static json_t *describe_size(uint64_t size)
{
    return size == UNLIMITED ? NULL : json_integer((json_int_t)MIN(size, (uint64_t)INT64_MAX));
}

static void describe_rule(const struct package_rule *rule, json_t *section)
{
    static const char *const lists[] = {"deny", "only", "exceptions", NULL, "lockfiles"};
    json_t *item = json_stringn(rule->written.data, rule->written.size);

    if (rule->kind == PACKAGE_RULE_EXCEPTION)
        item = json_pack("{so ss ss%}", "package", item, "until",
                         timestamp_format(rule->until_us).text, "why", rule->note.data,
                         rule->note.size);
    if (!json_object_get(section, lists[rule->kind]))
        json_object_set_new(section, lists[rule->kind], json_array());
    json_array_append_new(json_object_get(section, lists[rule->kind]), item);
}

json_t *packages_describe(const struct policy *policy, size_t count_max)
{
    static const char *const unknown_ages[] = {"first_seen", "allow", "deny"};
    const struct package_settings *settings = &policy->packages;
    struct slice records = keyed_records(policy_package_rules(policy)), key, value;

    if (!settings->has_rules)
        return NULL;

    json_t *section = json_pack(
        "{so* so* ss* so* so* so*}", "offline", settings->offline ? json_true() : NULL, "min_age",
        settings->min_age_ms ? describe_age(settings->min_age_ms) : NULL, "unknown_age",
        settings->min_age_ms ? unknown_ages[settings->unknown_age] : NULL, "advisories",
        settings->blocked_severity
            ? json_pack("{ss so ss}", "block", severity_name(settings->blocked_severity), "max_age",
                        describe_age(settings->advisory_age_ms), "on_stale",
                        settings->allows_stale ? "allow" : "deny")
            : NULL,
        "max_file_size", describe_size(settings->file_size_max), "max_total_size",
        describe_size(settings->total_size_max));
    while (count_max > 0 && keyed_next(&records, &key, &value)) {
        const struct package_rule rule = package_rule_unpack(value);
        if (rule.kind == PACKAGE_RULE_PIN)
            continue;
        describe_rule(&rule, section);
        count_max--;
    }
    return section;
}
