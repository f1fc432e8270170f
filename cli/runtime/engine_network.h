/*
 * Closes the two ways out that an engine keeps inside a container's network namespace.
 *
 * Docker's resolver listens there, on 127.0.0.11, and forwards queries from the host's namespace.
 * And Docker keeps a bind mount of the namespace, through which `docker network connect` adds a
 * link at any time.
 */
#pragma once

#include "cli/runtime/bundle.h"

/*
 * Refuses a container that would not get a namespace of its own. Otherwise has the engine's hooks
 * run during `create`, and gives the container a resolv.conf that names `resolver`.
 */
MUST_CHECK int engine_network_prepare(const struct oci_bundle *bundle, uint32_t resolver,
                                      struct error *error);

/*
 * Closes every TCP and UDP listener in the namespace, and points every bind mount of it at an empty
 * namespace. Call it before the container's first instruction, when all of them are the engine's.
 */
MUST_CHECK int engine_network_seal(const char *namespace_path, struct error *error);
