/* Stands in for a command that runs in a sandbox: its input, output, signals and exit status. */
#pragma once

#include "cli/denials.h"

/* Runs the exec request in the sandbox that `denials` is about. Returns the command's status. */
MUST_CHECK int relay_run(struct denials *denials, json_t *request, struct error *error);

/* The exit status for how a command ended. With `explains` it says why, unless it fails. */
MUST_CHECK int relay_conclude(const json_t *ending, bool explains, struct error *error);
