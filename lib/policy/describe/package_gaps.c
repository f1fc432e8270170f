#include "lib/policy/describe/package_gaps.h"

enum {
    WARNINGS_MAX = 20
};

static int fail_unknown_registry(const char *name, struct error *error)
{
    const int type = ecosystem_find(slice_of(name));
    struct slice path = slice_of(type < 0 ? "" : ecosystem_describe(type)->usual_path);

    slice_cut(path, ' ', &path, NULL);
    return FAIL(error, -ENOENT,
                "no address is known for the registry '%s'; add to the config: "
                "registries: {%s: {type: %s, url: \"https://mirror.example%.*s\"}}%s",
                name, name, type < 0 ? "TYPE" : ecosystem_describe((enum ecosystem)type)->name,
                SLICE_ARGS(path),
                type < 0 ? "; the types, and the usual names, are: " ECOSYSTEM_NAMES : "");
}

static bool may_come_with_image(const struct registry_check *check, int ecosystem)
{
    return check->expects_default_image && ecosystem >= 0 &&
           ecosystem_describe((enum ecosystem)ecosystem)->is_named_by_default_image;
}

int packages_check_listed(const struct policy *policy, const struct registry_check *check,
                          struct error *error)
{
    for (uint32_t i = 0; i < policy->registry_count; i++) {
        const struct slice name = slice_of(policy->registries[i]);
        const struct registry *registry = registries_find(check->registries, name);
        if (registry ? check->tenant && !registry_serves_tenant(registry, check->tenant)
                     : !may_come_with_image(check, ecosystem_find(name)))
            return fail_unknown_registry(policy->registries[i], error);
    }
    return 0;
}

int packages_check_named(const struct policy *policy, const struct registry_check *check,
                         struct error *error)
{
    uint32_t unserved = policy->packages.named_ecosystems;

    for (uint32_t i = 0; i < check->registries->count; i++)
        unserved &= ~(1U << check->registries->all[i].ecosystem);
    for (int ecosystem = 0; ecosystem < ECOSYSTEM_COUNT; ecosystem++) {
        const char *name = ecosystem_describe((enum ecosystem)ecosystem)->name;
        if ((unserved >> ecosystem & 1) && !may_come_with_image(check, ecosystem)) {
            ignore_result(fail_unknown_registry(name, error));
            return FAIL_CONTEXT(error, -ENOENT, "the policy has rules for %s packages", name);
        }
    }
    return 0;
}

/* Returns how a guest could get a package past the rules through this rule, or NULL. */
static const char *find_gap(const struct policy *policy, const struct policy_rule *rule)
{
    if (!rule->allows || rule->secret || !rule->on_tcp)
        return NULL;
    if (rule->passes_through)
        return "is passed through unread, so package rules do not apply to it";
    if (rule->scope == SCOPE_RANGE)
        return "is never inspected, so package rules do not apply to its HTTPS";
    if (policy->inspection == INSPECTION_RULES && !rule->inspects && !rule_is_for_requests(rule))
        return "is not inspected under 'inspect: rules', so package rules do not apply to it";
    if (rule->scope == SCOPE_EXACT)
        return NULL;
    return policy->inspection == INSPECTION_ALL || rule->inspects
               ? "covers hosts that could serve a package under a URL unlike a registry's"
               : "covers hosts that could serve a package under a URL unlike a registry's, or "
                 "under any URL to an attached sandbox that lacks 'inspect: all'";
}

void packages_warn_of_gaps(const struct policy *policy, const struct registries *registries,
                           json_t *warnings)
{
    CLEANUP(json_release) json_t *labels = json_object();

    for (uint32_t i = 0; policy->packages.has_rules && i < policy->rule_count; i++) {
        const struct policy_rule *rule = &policy_rules(policy)[i];
        const char *label = policy_strings(policy) + rule->label, *gap = find_gap(policy, rule);
        if (!gap || json_object_get(labels, label) || json_object_size(labels) == WARNINGS_MAX)
            continue;
        json_object_set_new(labels, label, json_true());
        json_array_append_new(warnings, json_sprintf("%s %s", label, gap));
    }
    for (uint32_t i = 0; policy->packages.checks_licenses && i < policy->registry_count; i++) {
        const struct registry *registry =
            registries_find(registries, slice_of(policy->registries[i]));
        if (registry && ecosystem_describe(registry->ecosystem)->states_no_license)
            json_array_append_new(
                warnings, json_sprintf("packages of '%s' state no licence, so 'licenses' leaves "
                                       "them alone",
                                       registry->name));
    }
}
