/* Builds the API request for a sandbox from the CNI network config and CNI_ARGS. */
#pragma once

#include "cli/cni/plugin.h"

/* DEL, CHECK and GC find a container's sandbox by these labels. */
#define LABEL_NETWORK "cni/network"
#define LABEL_CONTAINER "cni/container"
#define LABEL_INTERFACE "cni/interface"

/* Builds the body of POST /v1/sandboxes. The caller owns `*request`. */
MUST_CHECK int cni_build_request(const struct cni_plugin *plugin, json_t **request,
                                 struct error *error);

/* Whether an earlier plugin of the chain has given the container a network. */
bool cni_is_chained(const struct cni_plugin *plugin);
