/* Derives the CNI config that the runtime is to use from that of the cluster's own plugin. */
#pragma once

#include "lib/base/error.h"
#include "lib/formats/json.h"

/*
 * Gives a new list: the plugins of `source`, which is a list or a single plugin's config, and then
 * postern-cni. Fails with -EAGAIN if `source` is not whole, as while its owner writes it.
 */
MUST_CHECK int conflist_extend(struct slice source, const char *state_directory, json_t **list,
                               struct error *error);
