/* The files that make a container trust the gateway's CA, at the paths that a microVM has. */
#pragma once

#include "cli/runtime/bundle.h"

/* Copies the CA's files into the bundle, and mounts them. `ca_bundle` is the gateway's path. */
MUST_CHECK int trust_files_mount(const struct oci_bundle *bundle, const char *ca_bundle,
                                 struct error *error);

/* Whether the container was given the CA that `ca_bundle` belongs to. */
bool trust_files_match(const struct oci_bundle *bundle, const char *ca_bundle);

/*
 * Returns the container's path for a bundle that also has the certificates in the container's own
 * file `own_path`, or NULL if that has none.
 */
json_t *trust_files_merge(const struct oci_bundle *bundle, const char *own_path);

/*
 * The system's store is edited in the container's root, since update-ca-certificates fails on a
 * file that is mounted. The CA is taken out again when the container stops, so that an image made
 * from it does not trust the gateway. Neither may be called while the container runs.
 */
MUST_CHECK int trust_files_add_to_system(const struct oci_bundle *bundle, struct error *error);
void trust_files_remove_from_system(const struct oci_bundle *bundle);
