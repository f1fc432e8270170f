/* Runs a command in a sandbox, and relays its input, output, signals and exit status. */
#pragma once

#include "cli/exec/denial_feed.h"

/*
 * Runs the exec request in the feed's sandbox, and sets `id` in `request`. Returns the command's
 * exit status. Fails with -EPIPE if the stream closes with no exit event.
 */
MUST_CHECK int exec_client_run(struct denial_feed *denials, json_t *request, struct error *error);

/*
 * Returns the exit status for an exit event, or fails if the command has no status. With
 * `prints_detail`, a call that succeeds also prints the event's explanation.
 */
MUST_CHECK int exec_exit_status(const json_t *exit_event, bool prints_detail, struct error *error);
