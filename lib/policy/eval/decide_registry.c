/*
 * Decides whether the package cache answers instead of an origin, and whether the sandbox may use
 * it.
 */
#include "lib/policy/eval/decide_internal.h"

bool eval_governs_packages(const struct eval_context *context)
{
    for (enum layer layer = 0; layer < LAYER_COUNT; layer++)
        if (context->layers[layer] && context->layers[layer]->governs_packages)
            return !context->udp;
    return false;
}

struct package_policy_key eval_package_policy_key(const struct eval_context *context)
{
    struct package_policy_key key = {.observes = context->layers[LAYER_OWN]->observes};

    for (enum layer layer = 0; layer < LAYER_COUNT; layer++)
        if (context->layers[layer])
            key.rules[layer] = context->layers[layer]->packages.digest;
    return key;
}

static bool lists(const struct policy *policy, const struct registry *registry)
{
    return policy_lists_registry(policy, registry->name) ||
           (registry->is_companion &&
            policy_lists_registry(policy, ecosystem_describe(registry->ecosystem)->name));
}

static bool is_registry_listed(const struct eval_context *context, const struct registry *registry)
{
    return lists(context->layers[LAYER_OWN], registry) &&
           registry_serves_tenant(registry, context->tenant);
}

/* Whether the registry's hosts lead to the cache, and not to the network rules. */
static bool is_in_force(const struct eval_context *context, const struct registry *registry)
{
    for (enum layer layer = 0; registry->is_optional && layer < LAYER_COUNT; layer++) {
        const struct policy *policy = context->layers[layer];
        if (policy && (lists(policy, registry) ||
                       policy->packages.named_ecosystems >> registry->ecosystem & 1))
            return true;
    }
    return !registry->is_optional;
}

/* A listed registry needs no allow rule, but a deny rule that names its host still applies. */
static struct decision decide_registry_access(const struct eval_context *context,
                                              const struct registry *registry,
                                              const struct decision *by_network)
{
    struct decision decision = {.verdict = VERDICT_ALLOW};

    if (by_network->forbidden && !decision_allows(by_network))
        return *by_network;
    if (!registry_serves_tenant(registry, context->tenant))
        return decision_deny(REASON_REGISTRY_RESERVED);
    for (enum layer layer = LAYER_SITE_CEILING; layer < LAYER_COUNT; layer++)
        if (context->layers[layer] && context->layers[layer]->governs_packages &&
            !lists(context->layers[layer], registry))
            return decision_deny(REASON_DENIED_BY_CEILING);
    if (by_network->forbidden)
        decision = *by_network;
    else if (!is_registry_listed(context, registry))
        decision = decision_apply_observe_mode(
            context,
            (struct decision){.reason = REASON_REGISTRY_NOT_ALLOWED, .unlisted = registry->name});
    decision.registry = decision_allows(&decision) ? registry : NULL;
    decision.inspects = decision.registry != NULL;
    return decision;
}

/* Returns a registry at the target, preferring one that the policy lists, or NULL. */
static const struct registry *find_registry(const struct eval_context *context,
                                            const struct authority *target, bool must_be_in_force)
{
    const struct registry *found = NULL;

    for (size_t i = 0; i < context->registries->count; i++) {
        const struct registry *registry = &context->registries->all[i];
        if (registry_is_at(registry, target) &&
            (!must_be_in_force || is_in_force(context, registry)) &&
            (!found || is_registry_listed(context, registry)))
            found = registry;
    }
    return found;
}

struct decision decision_add_registry_hint(const struct eval_context *context,
                                           const struct authority *target, struct decision decision)
{
    const struct registry *registry =
        decision.reason == REASON_NOT_ALLOWED ? find_registry(context, target, false) : NULL;

    if (registry && !is_registry_listed(context, registry) &&
        registry_serves_tenant(registry, context->tenant))
        decision.unlisted = registry->name;
    return decision;
}

struct decision decide_connection(const struct eval_context *context,
                                  const struct authority *target)
{
    struct decision by_network = decide_dial(context, target);
    const struct registry *registry =
        eval_governs_packages(context) ? find_registry(context, target, true) : NULL;

    if (!registry)
        return decision_add_registry_hint(context, target, by_network);
    if (by_network.verdict != VERDICT_ALLOW)
        return decide_registry_access(context, registry, &by_network);
    by_network.registry = registry;
    by_network.inspects = true;
    return by_network;
}

struct decision decide_registry(const struct eval_context *context, const struct registry *registry)
{
    const struct decision by_network = decide_dial(context, &registry->roots[0].authority);
    return decide_registry_access(context, registry, &by_network);
}

const struct registry *decide_registry_of(const struct eval_context *context,
                                          enum ecosystem ecosystem)
{
    const struct registry *found = NULL;

    for (size_t i = 0; i < context->registries->count; i++) {
        const struct registry *registry = &context->registries->all[i];
        if (registry->ecosystem == ecosystem &&
            (!found || slice_is(slice_of(registry->name), ecosystem_describe(ecosystem)->name)) &&
            decide_registry(context, registry).verdict == VERDICT_ALLOW)
            found = registry;
    }
    return found;
}

/*
 * Chooses the registry for a request. The longest matching root wins. Only if the policy does not
 * list that registry can a listed one take the request through an alias, and the listed registry
 * then fetches from its own root.
 */
static const struct registry *match_registry(const struct eval_context *context,
                                             const struct authority *target, struct slice path)
{
    const struct registry *by_root = NULL, *by_alias = NULL;
    size_t best_root = 0, best_alias = 0;

    for (size_t i = 0; i < context->registries->count; i++) {
        const struct registry *registry = &context->registries->all[i];
        const size_t rank =
            is_in_force(context, registry) ? registry_match(registry, target, path).rank : 0;
        const bool is_listed = rank > 0 && is_registry_listed(context, registry);
        if (rank >= REGISTRY_URL_MAX && 2 * rank + is_listed > best_root) {
            by_root = registry;
            best_root = 2 * rank + is_listed;
        } else if (rank < REGISTRY_URL_MAX && rank + is_listed * REGISTRY_URL_MAX > best_alias) {
            by_alias = registry;
            best_alias = rank + is_listed * REGISTRY_URL_MAX;
        }
    }
    return by_root && (best_root % 2 || best_alias <= REGISTRY_URL_MAX) ? by_root : by_alias;
}

/*
 * Whether an origin could normalise the path into a registry's path, which would bypass the cache.
 */
static bool could_reach_registry(const struct eval_context *context, const struct authority *target,
                                 struct slice path)
{
    char decoded_storage[PATH_EVALUATED_MAX], normalised_storage[PATH_EVALUATED_MAX];
    struct buffer decoded = BUFFER_IN(decoded_storage), normalised = BUFFER_IN(normalised_storage);

    if (path_decode(path, &decoded) < 0)
        return true;
    path_normalise(buffer_slice(&decoded), NORMALISE_ALL, &normalised);
    for (size_t i = 0; i < buffer_size(&normalised); i++)
        normalised_storage[i] = ascii_lower(normalised_storage[i]);

    struct slice plain = buffer_slice(&normalised);
    if (plain.size > 1)
        slice_strip_suffix(&plain, "/");
    for (const struct registry *each = context->registries->all;
         each < context->registries->all + context->registries->count; each++) {
        if (!is_in_force(context, each))
            continue;
        if (registry_match(each, target, plain).root)
            return true;
        if (ecosystem_describe(each->ecosystem)->is_registry_path)
            continue;
        for (size_t i = registry_is_at(each, target) ? each->root_count : 0; i-- > 0;) {
            struct slice rest = plain;
            if (slice_strip_prefix_nocase(&rest, registry_root_path(&each->roots[i]).data) &&
                (rest.size == 0 || rest.data[0] == '/'))
                return true;
        }
    }
    return false;
}

/*
 * Removes the registry's name from a mirror path on the gateway's own host, and returns the name.
 */
static struct slice take_mirror_name(struct slice *path)
{
    struct slice name = {0};

    if (slice_strip_prefix(path, MIRROR_PATH) && slice_cut(*path, '/', &name, NULL))
        *path = slice_skip(*path, name.size);
    return name;
}

struct decision decide_request(const struct eval_context *context, const struct authority *target,
                               struct slice path)
{
    struct decision by_network = decide_dial(context, target);
    const struct registry *registry;

    if (by_network.destination == DESTINATION_GATEWAY) {
        registry = registries_find(context->registries, take_mirror_name(&path));
        return registry && decision_allows(&by_network) ? decide_registry(context, registry)
                                                        : by_network;
    }
    if (!eval_governs_packages(context) || !find_registry(context, target, true))
        return decision_add_registry_hint(context, target, by_network);
    if ((registry = match_registry(context, target, path)))
        return decide_registry_access(context, registry, &by_network);
    return decision_allows(&by_network) && could_reach_registry(context, target, path)
               ? decision_deny(REASON_AMBIGUOUS_REQUEST)
               : by_network;
}

struct registry_match decision_locate(const struct decision *decision,
                                      const struct authority *target, struct slice path)
{
    const bool is_mirror = destination_classify(&target->name) == DESTINATION_GATEWAY;

    if (is_mirror)
        take_mirror_name(&path);
    return registry_match(decision->registry, is_mirror ? NULL : target, path);
}
