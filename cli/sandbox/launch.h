/* Creates a sandbox from the command line's flags, for `run`, `create`, `attach` and the like. */
#pragma once

#include "cli/workspace/push/upload.h"
#include "cli/workspace/work.h"

struct pending_launch {
    struct invocation *invocation;
    json_t *request, *secrets;
    json_t *sandbox;                /* NULL until the gateway has created the sandbox */
    struct workspace_upload upload; /* released once the workspace is in the sandbox */
    struct tracked_work work;
};

#define PENDING_LAUNCH_FOR(invocation) ((struct pending_launch){invocation, .upload = UPLOAD_NONE})

/* Builds and checks the request. This step needs no gateway. */
MUST_CHECK int launch_prepare(struct pending_launch *launch, const char *name_prefix,
                              bool is_ephemeral, struct error *error);

/* Creates the sandbox, and sends its secrets and files. Fails with -EINTR on a signal. */
MUST_CHECK int launch_start(struct pending_launch *launch, struct error *error);

/* Removes the sandbox, if it was created, and discards any work in it. */
void launch_remove_sandbox(struct pending_launch *launch);

void launch_release(struct pending_launch *launch);

/*
 * Creates a sandbox for a workload that another program runs, and sends its secrets. The caller
 * owns `*sandbox`.
 */
MUST_CHECK int launch_attach(struct invocation *invocation, const json_t *request,
                             const json_t *secrets, json_t **sandbox, struct error *error);

/* Builds a Debian image, and shows the progress on stderr. `manifest` may be NULL. */
MUST_CHECK int launch_build_image(struct invocation *invocation, const char *name,
                                  json_t **manifest, struct error *error);
/* Builds the default image unless it exists. */
MUST_CHECK int launch_ensure_image(struct invocation *invocation, struct error *error);
