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
    static const struct {
        const char *parent, *list;
    } places[] = {
        [PACKAGE_RULE_DENY] = {NULL, "deny"},
        [PACKAGE_RULE_ONLY] = {NULL, "only"},
        [PACKAGE_RULE_EXCEPTION] = {NULL, "exceptions"},
        [PACKAGE_RULE_LOCKFILE] = {NULL, "lockfiles"},
        [PACKAGE_RULE_ANY_AGE] = {"min_age", "except"},
        [PACKAGE_RULE_MAY_RUN_CODE] = {"install_scripts", "allow"},
        [PACKAGE_RULE_LICENSE_ALLOW] = {"licenses", "allow"},
        [PACKAGE_RULE_LICENSE_DENY] = {"licenses", "deny"},
    };
    const char *parent = places[rule->kind].parent, *list = places[rule->kind].list;
    json_t *item = json_stringn(rule->written.data, rule->written.size);

    if (rule->kind == PACKAGE_RULE_EXCEPTION)
        item = json_pack("{so ss ss%}", "package", item, "until",
                         timestamp_format(rule->until_us).text, "why", rule->note.data,
                         rule->note.size);
    if (rule->kind == PACKAGE_RULE_ANY_AGE && json_is_string(json_object_get(section, parent)))
        json_object_set_new(section, parent,
                            json_pack("{sO}", "default", json_object_get(section, parent)));
    if (parent)
        section = json_object_get(section, parent);
    if (!json_object_get(section, list))
        json_object_set_new(section, list, json_array());
    json_array_append_new(json_object_get(section, list), item);
}

json_t *packages_describe_lockfiles(const struct policy *policy, json_t *remarks)
{
    struct slice records = keyed_records(policy_package_rules(policy)), key, value;
    json_t *lockfiles = json_array();

    while (keyed_next(&records, &key, &value)) {
        const struct package_rule rule = package_rule_unpack(value);
        uint64_t count;
        if (rule.kind != PACKAGE_RULE_LOCKFILE ||
            slice_to_number(rule.versions, 10, INT64_MAX, &count) < 0)
            continue;
        json_array_append_new(lockfiles, json_pack("{ss% sI}", "path", rule.written.data,
                                                   rule.written.size, "pins", (json_int_t)count));
        for (struct slice rest = rule.note, line; slice_next(&rest, '\n', &line);)
            json_array_append_new(remarks, json_stringn(line.data, line.size));
    }
    return lockfiles;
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
    if (settings->checks_licenses)
        json_object_set_new(
            section, "licenses",
            json_pack("{ss}", "unknown", settings->allows_unknown_license ? "allow" : "deny"));
    if (settings->refuses_scripts)
        json_object_set_new(section, "install_scripts", json_pack("{s[]}", "allow"));
    while (count_max > 0 && keyed_next(&records, &key, &value)) {
        const struct package_rule rule = package_rule_unpack(value);
        if (rule.kind == PACKAGE_RULE_PIN || rule.kind == PACKAGE_RULE_TOOL)
            continue;
        describe_rule(&rule, section);
        count_max--;
    }
    return section;
}
