/* Starting a sandbox as the flags ask, for the commands that do. */
#pragma once

#include "cli/workspace/workspace.h"

struct launching {
    struct invocation *invocation;
    json_t *request, *secrets;
    json_t *sandbox; /* once it is there */
    struct workspace workspace;
    struct shipment *shipments; /* one for each option that was given, most of them empty */
};

#define LAUNCHING_FOR(invocation) ((struct launching){invocation, .workspace = WORKSPACE_NONE})

/* Reads and checks all that needs no gateway. */
MUST_CHECK int launch_prepare(struct launching *launching, const char *name_prefix,
                              bool is_ephemeral, struct error *error);

/* Makes the sandbox, and gives it its secrets and files. A signal fails it with -EINTR. */
MUST_CHECK int launch_start(struct launching *launching, struct error *error);

/* Removes it, if there is one. */
void launch_undo(struct launching *launching);

/* Ends this process by the signal that came meanwhile, if one did. */
void launch_release(struct launching *launching);

/* For a sandbox that something else runs: makes it as `request` says, and gives it its secrets. */
MUST_CHECK int launch_attach(struct invocation *invocation, const json_t *request,
                             const json_t *secrets, json_t **sandbox, struct error *error);

/* Shows the builder's progress on stderr. `manifest` may be NULL. */
MUST_CHECK int launch_build_image(struct invocation *invocation, const char *name,
                                  json_t **manifest, struct error *error);
/* For the default one. */
MUST_CHECK int launch_ensure_image(struct invocation *invocation, struct error *error);
