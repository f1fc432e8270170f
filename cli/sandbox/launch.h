/* Starting a sandbox as the flags ask, for the commands that do. */
#pragma once

#include "cli/workspace/push/upload.h"
#include "cli/workspace/work.h"

struct launching {
    struct invocation *invocation;
    json_t *request, *secrets;
    json_t *sandbox;  /* once it is there */
    struct loan loan; /* until the workspace is in the sandbox */
    struct work work;
};

#define LAUNCHING_FOR(invocation) ((struct launching){invocation, .loan = LOAN_NONE})

/* Reads and checks all that needs no gateway. */
MUST_CHECK int launch_prepare(struct launching *launching, const char *name_prefix,
                              bool is_ephemeral, struct error *error);

/* Makes the sandbox, and gives it its secrets and files. A signal fails it with -EINTR. */
MUST_CHECK int launch_start(struct launching *launching, struct error *error);

/* Removes it, if there is one, with any work. */
void launch_undo(struct launching *launching);

void launch_release(struct launching *launching);

/* For a sandbox that something else runs: makes it as `request` says, and gives it its secrets. */
MUST_CHECK int launch_attach(struct invocation *invocation, const json_t *request,
                             const json_t *secrets, json_t **sandbox, struct error *error);

/* Shows the builder's progress on stderr. `manifest` may be NULL. */
MUST_CHECK int launch_build_image(struct invocation *invocation, const char *name,
                                  json_t **manifest, struct error *error);
/* For the default one. */
MUST_CHECK int launch_ensure_image(struct invocation *invocation, struct error *error);
