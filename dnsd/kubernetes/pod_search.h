/*
 * Works out which name a pod was looking for. With the ndots:5 that Kubernetes sets, one lookup of
 * "db" or "example.com" becomes four or more queries, and only one of them deserves a denial.
 */
#pragma once

#include "lib/config/config.h"
#include "lib/policy/cluster_name.h"

struct pod_lookup {
    struct slice typed;    /* the query's name without a search domain; points into that name */
    struct hostname meant; /* the full name that `typed` most likely stands for */
    bool is_certain;       /* `typed` has a form that only a Service's short name has */
};

/* `host_search` is the node's search list, which kubelet appends to the pod's. */
struct pod_lookup pod_search_interpret(const struct pod_location *pod,
                                       const struct dns_search *host_search,
                                       const struct hostname *name);
