/* Completes a parsed launch spec from the gateway's images, snapshots and config. */
#pragma once

#include "control/storage/storage.h"
#include "control/vm/launch_spec.h"

/*
 * Returns the name of the image that the spec needs, or NULL for a clone or the host's own
 * programs.
 */
const char *launch_image_name(const struct launch_spec *spec);

/*
 * Sets the resolved fields, apart from the volumes. Fails with -ENOENT if the image or snapshot
 * does not exist, -ESTALE if the snapshot cannot be used on this gateway, or -EINVAL.
 */
MUST_CHECK int launch_resolve(struct launch_spec *spec, struct vm_storage *storage,
                              const char *tenant, struct error *error);
