/* Stands in for a command that runs in a sandbox: its input, output, signals and exit status. */
#pragma once

#include "cli/exec/denial_feed.h"

/*
 * Runs the exec request in the sandbox that `denials` is about, and adds the command's `id` to it.
 * Returns the command's status. Fails with -EPIPE if the sandbox has gone without a word.
 */
MUST_CHECK int exec_client_run(struct denial_feed *denials, json_t *request, struct error *error);

/* The exit status for how a command ended. With `explains` it says why, unless it fails. */
MUST_CHECK int exec_exit_status(const json_t *exit_event, bool prints_detail, struct error *error);
