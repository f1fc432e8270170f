#include "dnsd/kubernetes/pod_search.h"

#include "lib/base/text.h"
#include "lib/policy/public_suffix.h"

/* Top-level domains that are in use although no registry has them. */
#define PRIVATE_TOP_LEVEL "corp example home internal invalid lan local localhost test"

static struct slice strip_search_domain(const struct pod_location *pod,
                                        const struct dns_search *host_search,
                                        const struct hostname *name)
{
    struct slice typed[CLUSTER_SEARCH_COUNT];
    const size_t count = cluster_undo_search(pod, name, typed);

    if (count > 0)
        return typed[count - 1];
    for (uint32_t i = 0; i < host_search->count; i++) {
        struct slice labels = hostname_slice(name);
        if (slice_strip_suffix(&labels, host_search->domains[i].text) &&
            slice_strip_suffix(&labels, "."))
            return labels;
    }
    return hostname_slice(name);
}

/* "db.team-b" does, and "example.com" does not. */
static bool looks_like_service_and_namespace(struct slice typed)
{
    char last[HOSTNAME_LABEL_MAX + 1];
    struct slice rest;

    return slice_cut(typed, '.', NULL, &rest) && !slice_contains(rest, ".") &&
           TEXT_COPY(last, rest) && !slice_is_among(rest, PRIVATE_TOP_LEVEL) &&
           !name_is_top_level(last);
}

struct pod_lookup pod_search_interpret(const struct pod_location *pod,
                                       const struct dns_search *host_search,
                                       const struct hostname *name)
{
    const struct slice typed = strip_search_domain(pod, host_search, name);
    struct pod_lookup lookup = {.typed = typed};
    char text[2 * HOSTNAME_LENGTH_MAX + sizeof(".svc.")];

    lookup.is_certain = cluster_complete_name(pod, typed, &lookup.meant);
    if (lookup.is_certain)
        return lookup;
    if (looks_like_service_and_namespace(typed))
        TEXT_FORMAT(text, "%.*s.svc.%s", SLICE_ARGS(typed), pod->cluster_domain);
    else
        TEXT_COPY(text, typed);
    if (hostname_parse(slice_of(text), &lookup.meant) < 0)
        lookup.meant = *name;
    return lookup;
}
