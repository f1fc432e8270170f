/*
 * The plugin's part in the config's `kubernetes` section. It reads the list of governed namespaces
 * that the gateway leaves in the state directory, so the pods of other namespaces start whether or
 * not a gateway runs.
 */
#pragma once

#include "cli/cni/plugin.h"

enum cni_treatment {
    TREAT_BY_ENTRY,  /* the plugin's entry in the network's config gives the policy */
    TREAT_AS_POD,    /* the gateway chooses the policy, by the pod's namespace */
    TREAT_UNCHANGED, /* a pod of a namespace that is not governed */
};

/* Fails if the list cannot be read, because the pod may be a governed one. */
MUST_CHECK int cni_choose_treatment(struct cni_plugin *plugin, enum cni_treatment *treatment,
                                    struct error *error);

/* Whether some pods of this network need no gateway. */
bool cni_governs_by_namespace(const struct cni_plugin *plugin);

/* Builds the body of POST /v1/sandboxes for TREAT_AS_POD. The caller owns `*request`. */
MUST_CHECK int cni_build_pod_request(const struct cni_plugin *plugin, json_t **request,
                                     struct error *error);
