/*
 * Names in a Kubernetes cluster's DNS. A Service is SERVICE.NAMESPACE.svc.DOMAIN. A pod may leave
 * off the end of that, because it searches NAMESPACE.svc.DOMAIN, svc.DOMAIN and DOMAIN.
 */
#pragma once

#include "lib/net/hostname.h"

enum {
    CLUSTER_SEARCH_COUNT = 3 /* the cluster's domains in a pod's search list */
};

/* Where a pod is. Both texts are borrowed. The struct is zeroed for a sandbox that is no pod. */
struct pod_location {
    const char *cluster_domain;
    const char *pod_namespace;
};

/* Whether the sandbox is a pod, and the name belongs to its cluster. */
static inline bool cluster_has_name(const struct pod_location *pod, const struct hostname *name)
{
    return pod->pod_namespace && hostname_is_within(name, pod->cluster_domain);
}

/*
 * For a Service's name, or a name below it, gives the part before the cluster's domain, such as
 * "web.team-a.svc". For any other name it gives an empty slice.
 */
struct slice cluster_find_service(const struct hostname *name, const char *cluster_domain);

/*
 * Lists the short forms of a Service's name, longest first, and returns their number. It leaves out
 * a form that could be a public name, as for the Service "example" in the namespace "com".
 */
size_t cluster_list_short_names(const struct hostname *name, const char *cluster_domain,
                                struct hostname short_names[CLUSTER_SEARCH_COUNT]);

/*
 * Lists the names that the pod's search list turns into `name`, longest first, and returns their
 * number. The slices point into `name`.
 */
size_t cluster_undo_search(const struct pod_location *pod, const struct hostname *name,
                           struct slice typed[CLUSTER_SEARCH_COUNT]);

/*
 * Completes "web" or "web.team-a.svc", the short forms that are not easily taken for a name outside
 * the cluster. Returns false for any other name, and for a sandbox that is no pod.
 */
bool cluster_complete_name(const struct pod_location *pod, struct slice typed,
                           struct hostname *full);

/* Whether `full` is a Service's name, which the pod may shorten to `name`. */
bool cluster_is_short_for(const struct pod_location *pod, const struct hostname *name,
                          const struct hostname *full);
