/*
 * Postern's part in each step of a container's life.
 *
 * The container's variables and mounts are fixed at `create`, but Docker 28 and later add its links
 * only after that. So `create` changes the config, and `start` attaches the namespace while the
 * container's process still waits. The wrapped runtime gets `start` only if that succeeded.
 */
#pragma once

#include "cli/runtime/arguments.h"

/* Each prepares for the wrapped runtime's command of that name, which must not run on failure. */
MUST_CHECK int container_prepare_create(struct runtime_arguments *arguments, struct error *error);
MUST_CHECK int container_prepare_start(struct runtime_arguments *arguments, struct error *error);
MUST_CHECK int container_prepare_exec(struct runtime_arguments *arguments, struct error *error);

/* Runs the wrapped runtime's `delete` and then cleans up. Returns that runtime's exit status. */
MUST_CHECK int container_delete(struct runtime_arguments *arguments, struct error *error);
