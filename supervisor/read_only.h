/*
 * A gateway that only reads, for a command such as `postern log` that finds none running. It is the
 * command's own: it takes no lock, serves one socket that has no name, and ends with the command.
 * It has no yard and no auditd, its workers cannot write their directories, and control works on a
 * copy of its database in memory. So it can be started on a live state directory or on a copy.
 */
#pragma once

#include "supervisor/supervisor.h"

/* After the loop has been made. `roles` has a bit for each worker that is to run. */
MUST_CHECK int read_only_start(struct supervisor *supervisor, const char *state_path,
                               unsigned roles, struct error *error);

/* For every request from such a gateway's control. */
void read_only_handle(struct supervisor *supervisor, struct message *message);
