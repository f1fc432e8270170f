#include "lib/policy/cluster_name.h"

#include "lib/base/text.h"
#include "lib/policy/public_suffix.h"

/* Removes a dot and `domain` from the end of a name. Changes nothing if they are not there. */
static bool strip_domain(struct slice *name, const char *domain)
{
    struct slice rest = *name;

    if (!slice_strip_suffix(&rest, domain) || !slice_strip_suffix(&rest, "."))
        return false;
    *name = rest;
    return true;
}

struct slice cluster_find_service(const struct hostname *name, const char *cluster_domain)
{
    struct slice service = hostname_slice(name);

    if (!strip_domain(&service, cluster_domain) || !slice_ends_with(service, ".svc"))
        return SLICE("");
    return service;
}

static bool could_be_public(const struct hostname *name)
{
    const char *last_dot = strrchr(name->text, '.');
    return last_dot && name_is_top_level(last_dot + 1);
}

size_t cluster_list_short_names(const struct hostname *name, const char *cluster_domain,
                                struct hostname short_names[CLUSTER_SEARCH_COUNT])
{
    struct slice form = cluster_find_service(name, cluster_domain);
    size_t count = 0;

    for (size_t i = 0; i < CLUSTER_SEARCH_COUNT; i++) {
        if (hostname_parse(form, &short_names[count]) == 0 && !could_be_public(&short_names[count]))
            count++;
        if (!slice_cut_last(form, '.', &form, NULL))
            break;
    }
    return count;
}

size_t cluster_undo_search(const struct pod_location *pod, const struct hostname *name,
                           struct slice typed[CLUSTER_SEARCH_COUNT])
{
    const char *const parts[CLUSTER_SEARCH_COUNT] = {pod->cluster_domain, "svc",
                                                     pod->pod_namespace};
    struct slice rest = hostname_slice(name);
    size_t count = 0;

    while (pod->pod_namespace && count < CLUSTER_SEARCH_COUNT && strip_domain(&rest, parts[count]))
        typed[count++] = rest;
    return count;
}

bool cluster_complete_name(const struct pod_location *pod, struct slice typed,
                           struct hostname *full)
{
    char text[HOSTNAME_LENGTH_MAX + 1];
    bool is_complete = false;

    if (pod->pod_namespace && slice_ends_with(typed, ".svc"))
        is_complete = TEXT_FORMAT(text, "%.*s.%s", SLICE_ARGS(typed), pod->cluster_domain);
    else if (pod->pod_namespace && !slice_contains(typed, "."))
        is_complete = TEXT_FORMAT(text, "%.*s.%s.svc.%s", SLICE_ARGS(typed), pod->pod_namespace,
                                  pod->cluster_domain);
    return is_complete && hostname_parse(slice_of(text), full) == 0;
}

bool cluster_is_short_for(const struct pod_location *pod, const struct hostname *name,
                          const struct hostname *full)
{
    struct slice typed[CLUSTER_SEARCH_COUNT];
    const size_t count = cluster_undo_search(pod, full, typed);

    if (count == 0 || cluster_find_service(full, pod->cluster_domain).size == 0)
        return false;
    for (size_t i = 0; i < count; i++)
        if (slice_equal(typed[i], hostname_slice(name)))
            return true;
    return false;
}
