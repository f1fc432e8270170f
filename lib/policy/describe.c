#include "lib/policy/describe.h"

#include <inttypes.h>

#include "lib/policy/match.h"

static const char *const limit_names[LIMIT_COUNT] = {"upload", "download", "bandwidth",
                                                     "connections", "dns_names"};

/* A label is "allow RULE (FROM)". */
static void split_label(const struct policy *policy, const struct rule *rule, struct slice *text,
                        struct slice *from)
{
    struct slice label = slice_of(policy_strings(policy) + rule->label);

    *text = *from = SLICE("");
    slice_cut(label, ' ', NULL, &label);
    slice_cut(label, ' ', text, from);
    slice_strip_prefix(from, "(");
    slice_strip_suffix(from, ")");
}

/* What was written as one rule is several here, one for each range of ports, side by side. */
static bool continues_last(const struct policy *policy, uint32_t i)
{
    return i > 0 && policy_rules(policy)[i].label == policy_rules(policy)[i - 1].label;
}

static void describe_packages_and_limits(const struct policy *policy, json_t *description)
{
    json_t *registries = policy->governs_packages ? json_array() : NULL, *limits = json_object();

    for (uint32_t i = 0; i < policy->registry_count; i++)
        json_array_append_new(registries, json_string(policy->registries[i]));
    json_object_set_new(description, "registries", registries);
    for (enum limit limit = 0; limit < LIMIT_COUNT; limit++)
        if (policy->limits[limit] != UNLIMITED)
            json_object_set_new(limits, limit_names[limit],
                                json_integer((json_int_t)policy->limits[limit]));
    json_object_set_new(description, "limits", limits);
}

json_t *policy_describe(const struct policy *policy, size_t most)
{
    json_t *description = json_pack("{ss ss sb s[] s[]}", "policy", policy->short_digest, "mode",
                                    policy->observes ? "observe" : "enforce", "quarantined",
                                    policy->quarantined, "allow", "deny");
    size_t listed = 0;

    for (uint32_t i = 0; i < policy->rule_count && listed < most; i++) {
        const struct rule *rule = &policy_rules(policy)[i];
        struct slice text, from;
        if (continues_last(policy, i))
            continue;
        split_label(policy, rule, &text, &from);
        json_array_append_new(json_object_get(description, rule->allows ? "allow" : "deny"),
                              json_pack("{ss% ss% sb}", "rule", text.data, text.size, "from",
                                        from.data, from.size, "private", rule->allows_private));
        listed++;
    }
    json_object_set_new(description, "omitted",
                        json_integer((json_int_t)(policy->written_rules - listed)));
    describe_packages_and_limits(policy, description);
    return description;
}

static void write_rules(const json_t *description, const char *kind, struct buffer *out)
{
    const json_t *rules = json_object_get(description, kind), *rule;
    size_t i;

    if (json_array_size(rules) > 0 || strcmp(kind, "allow") == 0)
        buffer_format(out, "    %s:%s\n", kind, json_array_size(rules) > 0 ? "" : " []");
    json_array_foreach(rules, i, rule) {
        const char *text = json_text(rule, "rule");
        size_t before = buffer_size(out);
        buffer_format(out,
                      json_is_true(json_object_get(rule, "private"))
                          ? "      - {host: \"%s\", private: true}"
                      : strpbrk(text, "*[") ? "      - \"%s\""
                                            : "      - %s",
                      text);
        if (json_text(rule, "from")[0])
            buffer_format(out, "%*s  # %s", (int)(48 - MIN(48U, buffer_size(out) - before)), "",
                          json_text(rule, "from"));
        buffer_add_text(out, "\n");
    }
}

static void write_limit(const char *name, uint64_t value, struct buffer *out)
{
    static const char *const units[] = {"", "KiB", "MiB", "GiB"};
    bool is_rate = strcmp(name, "bandwidth") == 0, is_size = is_rate || strstr(name, "load");
    size_t unit = 0;

    for (; is_size && value > 0 && value % KIB == 0 && unit + 1 < ARRAY_SIZE(units); unit++)
        value /= KIB;
    buffer_format(out, "  %s: %" PRIu64 "%s%s\n", name, value, units[unit], is_rate ? "/s" : "");
}

void policy_write_description(const json_t *description, struct buffer *out)
{
    json_t *registries = json_object_get(description, "registries"), *item;
    json_t *limits = json_object_get(description, "limits");
    const char *name;
    size_t i;

    if (json_is_true(json_object_get(description, "quarantined")))
        buffer_add_text(out, "# In quarantine: everything is denied, whatever these rules say.\n");
    buffer_add_text(out, "version: 1\n");
    if (strcmp(json_text(description, "mode"), "observe") == 0)
        buffer_add_text(out, "mode: observe\n");
    buffer_add_text(out, "network:\n  egress:\n");
    write_rules(description, "allow", out);
    write_rules(description, "deny", out);
    if (json_count(description, "omitted") > 0)
        buffer_format(out, "    # and %" PRIu64 " more rules\n",
                      json_count(description, "omitted"));
    buffer_add_text(out, registries ? "packages:\n  registries: [" : "");
    json_array_foreach(registries, i, item)
        buffer_format(out, "%s%s", i > 0 ? ", " : "", json_string_value(item));
    buffer_add_text(out, registries ? "]\n" : "");
    buffer_add_text(out, json_object_size(limits) > 0 ? "limits:\n" : "");
    json_object_foreach(limits, name, item)
        write_limit(name, json_count(limits, name), out);
}

/* The lowest port that both cover, or 0. */
static unsigned shared_port(const struct pattern *pattern, bool allows, const struct rule *rule)
{
    static const struct port_range web[] = {{80, 80}, {443, 443}}, all[] = {{1, UINT16_MAX}};
    const struct port_range *ranges = pattern->port_count ? pattern->ports : allows ? web : all;
    size_t count = pattern->port_count ? pattern->port_count : allows ? ARRAY_SIZE(web) : 1;

    for (size_t i = 0; i < count; i++)
        if (ranges[i].low <= rule->high_port && rule->low_port <= ranges[i].high)
            return MAX(ranges[i].low, rule->low_port);
    return 0;
}

/* Whether the rule decides for a host that is typical of it. */
static bool wins(const struct policy *policy, const struct rule *rule, struct pattern *own,
                 unsigned port)
{
    char below[NAME_LENGTH_MAX + 3] = "_.";
    struct candidates candidates;

    slice_copy(name_slice(&own->name), below + 2, NAME_LENGTH_MAX);
    if (own->scope == SCOPE_BELOW && name_parse(slice_of(below), &own->name) < 0)
        return false;
    if (own->scope == SCOPE_RANGE)
        match_address(&candidates, policy, &own->range.first);
    else
        match_name(&candidates, policy, &own->name);
    return match_winner(&candidates, port, !rule->on_tcp, NULL) == rule;
}

void policy_find_narrower(const struct policy *policy, const struct pattern *pattern, bool allows,
                          size_t most, json_t *labels)
{
    uint32_t last_label = UINT32_MAX;

    for (uint32_t i = 0; i < policy->rule_count && json_array_size(labels) < most; i++) {
        const struct rule *rule = &policy_rules(policy)[i];
        unsigned port = rule->allows == allows ? 0 : shared_port(pattern, allows, rule);
        struct slice text, from;
        struct pattern own;
        struct error ignored;
        if (port == 0 || rule->label == last_label)
            continue;
        split_label(policy, rule, &text, &from);
        if (pattern_parse(text, &own, &ignored) < 0 || !pattern_covers(pattern, &own) ||
            !wins(policy, rule, &own, port))
            continue;
        json_array_append_new(labels, json_string(policy_strings(policy) + rule->label));
        last_label = rule->label;
    }
}
