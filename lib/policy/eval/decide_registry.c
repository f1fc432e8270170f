/* Where the package cache answers in an origin's place, and whether the sandbox may use it. */
#include "lib/policy/eval/decide_internal.h"

bool judge_governs_packages(const struct judge *judge)
{
    for (enum layer layer = 0; layer < LAYER_COUNT; layer++)
        if (judge->layers[layer] && judge->layers[layer]->governs_packages)
            return !judge->udp;
    return false;
}

struct package_grounds judge_package_grounds(const struct judge *judge)
{
    struct package_grounds grounds = {.observes = judge->layers[LAYER_OWN]->observes};

    for (enum layer layer = 0; layer < LAYER_COUNT; layer++)
        if (judge->layers[layer])
            grounds.rules[layer] = judge->layers[layer]->packages.digest;
    return grounds;
}

static bool lists(const struct judge *judge, const struct registry *registry)
{
    return policy_lists_registry(judge->layers[LAYER_OWN], registry->name) &&
           registry_serves_tenant(registry, judge->tenant);
}

/* A listed registry needs no network rule, but a rule that denies its host by name still holds. */
static struct decision judge_registry(const struct judge *judge, const struct registry *registry,
                                      const struct decision *by_network)
{
    struct decision decision = {.verdict = VERDICT_ALLOW};

    if (by_network->forbidden && !decision_allows(by_network))
        return *by_network;
    if (!registry_serves_tenant(registry, judge->tenant))
        return decision_deny(REASON_REGISTRY_RESERVED);
    for (enum layer layer = LAYER_SITE_CEILING; layer < LAYER_COUNT; layer++)
        if (judge->layers[layer] && judge->layers[layer]->governs_packages &&
            !policy_lists_registry(judge->layers[layer], registry->name))
            return decision_deny(REASON_DENIED_BY_CEILING);
    if (by_network->forbidden)
        decision = *by_network;
    else if (!lists(judge, registry))
        decision = decision_observe(judge, (struct decision){.reason = REASON_REGISTRY_NOT_ALLOWED,
                                                             .unlisted = registry->name});
    decision.registry = decision_allows(&decision) ? registry : NULL;
    decision.inspects = decision.registry != NULL;
    return decision;
}

/* Of the registries at the target, one that the policy lists comes first. */
static const struct registry *find_registry(const struct judge *judge,
                                            const struct authority *target)
{
    const struct registry *found = NULL;

    for (size_t i = 0; i < judge->registries->count; i++) {
        const struct registry *registry = &judge->registries->all[i];
        if (registry_is_at(registry, target) && (!found || lists(judge, registry)))
            found = registry;
    }
    return found;
}

struct decision decision_note_unlisted(const struct judge *judge, const struct authority *target,
                                       struct decision decision)
{
    const struct registry *registry =
        decision.reason == REASON_NOT_ALLOWED ? find_registry(judge, target) : NULL;

    if (registry && !lists(judge, registry) && registry_serves_tenant(registry, judge->tenant))
        decision.unlisted = registry->name;
    return decision;
}

struct decision decide_connection(const struct judge *judge, const struct authority *target)
{
    struct decision by_network = decide_dial(judge, target);
    const struct registry *registry =
        judge_governs_packages(judge) ? find_registry(judge, target) : NULL;

    if (!registry)
        return decision_note_unlisted(judge, target, by_network);
    if (by_network.verdict != VERDICT_ALLOW)
        return judge_registry(judge, registry, &by_network);
    by_network.registry = registry;
    by_network.inspects = true;
    return by_network;
}

struct decision decide_registry(const struct judge *judge, const struct registry *registry)
{
    const struct decision by_network = decide_dial(judge, &registry->roots[0].authority);
    return judge_registry(judge, registry, &by_network);
}

/* The longest root decides. Only where that is not listed can a listed registry have the request by
 * one of its other names, and it then fetches from its own root. */
static const struct registry *match_registry(const struct judge *judge,
                                             const struct authority *target, struct slice path)
{
    const struct registry *by_root = NULL, *otherwise = NULL;
    size_t best_root = 0, best_other = 0;

    for (size_t i = 0; i < judge->registries->count; i++) {
        const struct registry *registry = &judge->registries->all[i];
        const size_t merit = registry_match(registry, target, path).merit;
        const bool is_listed = merit > 0 && lists(judge, registry);
        if (merit >= REGISTRY_URL_MAX && 2 * merit + is_listed > best_root) {
            by_root = registry;
            best_root = 2 * merit + is_listed;
        } else if (merit < REGISTRY_URL_MAX && merit + is_listed * REGISTRY_URL_MAX > best_other) {
            otherwise = registry;
            best_other = merit + is_listed * REGISTRY_URL_MAX;
        }
    }
    return by_root && (best_root % 2 || best_other <= REGISTRY_URL_MAX) ? by_root : otherwise;
}

/* Whether an origin could take the path for one in a registry, though it is not spelt like one. */
static bool skirts_registry(const struct judge *judge, const struct authority *target,
                            struct slice path)
{
    char decoded_storage[PATH_JUDGED_MAX], read_storage[PATH_JUDGED_MAX];
    struct buffer decoded = BUFFER_IN(decoded_storage), read = BUFFER_IN(read_storage);

    if (path_decode(path, &decoded) < 0)
        return true;
    path_read(buffer_slice(&decoded), READING_ALL, &read);
    for (size_t i = 0; i < buffer_size(&read); i++)
        read_storage[i] = ascii_lower(read_storage[i]);

    struct slice plain = buffer_slice(&read);
    if (plain.size > 1)
        slice_strip_suffix(&plain, "/");
    for (const struct registry *each = judge->registries->all;
         each < judge->registries->all + judge->registries->count; each++) {
        if (registry_match(each, target, plain).root)
            return true;
        for (size_t i = registry_is_at(each, target) ? each->root_count : 0; i-- > 0;) {
            struct slice rest = plain;
            if (slice_strip_prefix_nocase(&rest, registry_root_path(&each->roots[i]).data) &&
                (rest.size == 0 || rest.data[0] == '/'))
                return true;
        }
    }
    return false;
}

/* Takes the registry's name off a path on the gateway's own host. */
static struct slice take_mirror_name(struct slice *path)
{
    struct slice name = {0};

    if (slice_strip_prefix(path, MIRROR_PATH) && slice_cut(*path, '/', &name, NULL))
        *path = slice_skip(*path, name.size);
    return name;
}

struct decision decide_request(const struct judge *judge, const struct authority *target,
                               struct slice path)
{
    struct decision by_network = decide_dial(judge, target);
    const struct registry *registry;

    if (by_network.place == PLACE_GATEWAY) {
        registry = registries_find(judge->registries, take_mirror_name(&path));
        return registry && decision_allows(&by_network) ? decide_registry(judge, registry)
                                                        : by_network;
    }
    if (!judge_governs_packages(judge) || !find_registry(judge, target))
        return decision_note_unlisted(judge, target, by_network);
    if ((registry = match_registry(judge, target, path)))
        return judge_registry(judge, registry, &by_network);
    return decision_allows(&by_network) && skirts_registry(judge, target, path)
               ? decision_deny(REASON_AMBIGUOUS_REQUEST)
               : by_network;
}

struct registry_match decision_locate(const struct decision *decision,
                                      const struct authority *target, struct slice path)
{
    const bool is_mirror = decide_place(&target->name) == PLACE_GATEWAY;

    if (is_mirror)
        take_mirror_name(&path);
    return registry_match(decision->registry, is_mirror ? NULL : target, path);
}
