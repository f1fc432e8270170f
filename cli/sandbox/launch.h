/* Starting a sandbox as the flags ask, for the commands that do. */
#pragma once

#include "cli/workspace/push/upload.h"
#include "cli/workspace/work.h"

struct pending_launch {
    struct invocation *invocation;
    json_t *request, *secrets;
    json_t *sandbox;                /* once it is there */
    struct workspace_upload upload; /* until the workspace is in the sandbox */
    struct tracked_work work;
};

#define PENDING_LAUNCH_FOR(invocation) ((struct pending_launch){invocation, .upload = UPLOAD_NONE})

/* Reads and checks all that needs no gateway. */
MUST_CHECK int launch_prepare(struct pending_launch *launch, const char *name_prefix,
                              bool is_ephemeral, struct error *error);

/* Makes the sandbox, and gives it its secrets and files. A signal fails it with -EINTR. */
MUST_CHECK int launch_start(struct pending_launch *launch, struct error *error);

/* Removes it, if there is one, with any work. */
void launch_remove_sandbox(struct pending_launch *launch);

void launch_release(struct pending_launch *launch);

/* For a sandbox that something else runs: makes it as `request` says, and gives it its secrets. */
MUST_CHECK int launch_attach(struct invocation *invocation, const json_t *request,
                             const json_t *secrets, json_t **sandbox, struct error *error);

/* Shows the builder's progress on stderr. `manifest` may be NULL. */
MUST_CHECK int launch_build_image(struct invocation *invocation, const char *name,
                                  json_t **manifest, struct error *error);
/* For the default one. */
MUST_CHECK int launch_ensure_image(struct invocation *invocation, struct error *error);
