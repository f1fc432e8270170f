/*
 * Opens the gateway's files, sockets and yard, or inherits them in a take-over, and then starts the
 * workers. The caller first makes the event loop and connects the subsystems.
 */
#pragma once

#include "supervisor/subsystems.h"

MUST_CHECK int startup_open_gateway(struct supervisor *supervisor, const char *state_path,
                                    bool may_take_over, struct error *error);

/* `role` is the worker that runs beside control. */
MUST_CHECK int startup_open_read_only(struct supervisor *supervisor, const char *state_path,
                                      enum role role, struct error *error);
