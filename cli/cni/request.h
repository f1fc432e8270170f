/* From a network's config and CNI_ARGS to a request for a sandbox. */
#pragma once

#include "cli/cni/plugin.h"

/* By these labels a sandbox is found again. */
#define LABEL_NETWORK "cni/network"
#define LABEL_CONTAINER "cni/container"
#define LABEL_INTERFACE "cni/interface"

MUST_CHECK int cni_build_request(const struct cni_plugin *plugin, json_t **request,
                                 struct error *error);

/* Whether an earlier plugin of the chain has given the container a network. */
bool cni_is_chained(const struct cni_plugin *plugin);
