/* Gives volumes to sandboxes. A volume has one writer at a time. */
#pragma once

#include "control/sandbox/sandbox.h"
#include "control/sandbox/spec.h"

/* Returns the sandbox that has the volume with this id, or NULL. */
struct sandbox *volumes_find_writer(struct sandbox_registry *registry, const char *id);

/*
 * Sets the ids and sizes of a spec's volumes, and creates those that do not exist. After a failure,
 * none has been created; so call this after every other check. Fails with -ETXTBSY if a volume is
 * in use, -ESTALE if it belongs to the other kind of isolation, or -EDQUOT.
 */
MUST_CHECK int volumes_claim(struct sandbox_registry *registry, struct sandbox_spec *spec,
                             struct error *error);
