/* The container's network, as far as the engine sets it up. */
#pragma once

#include "cli/runtime/bundle.h"

/*
 * Refuses a container that would not get a namespace of its own. Otherwise has the engine's hooks
 * run during `create`, and gives the container a resolv.conf that names `resolver`. Docker's own
 * names 127.0.0.11, and under gVisor a query to that address never leaves the sandbox.
 */
MUST_CHECK int engine_network_prepare(const struct oci_bundle *bundle, uint32_t resolver,
                                      struct error *error);

/*
 * Points every bind mount of the namespace at an empty one. `docker network connect` adds a link
 * through such a mount, and that link would be open until the gateway noticed it.
 */
MUST_CHECK int engine_network_bar_new_links(const char *namespace_path, struct error *error);
