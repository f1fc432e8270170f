/* The state directory: its lock, its layout and its owners. */
#pragma once

#include "supervisor/supervisor.h"

MUST_CHECK int state_open(struct supervisor *supervisor, const char *path, struct error *error);

/* Last, so that a client that finds the socket finds a gateway that could start. */
MUST_CHECK int state_listen(struct supervisor *supervisor, struct error *error);
void state_stop_listening(struct supervisor *supervisor);

/* The uid, and the gid, of the files that a role writes. */
uid_t state_owner_for(const struct supervisor *supervisor, enum role role);

/* Each returns a descriptor. For a read-only gateway, a directory that is missing is empty. */
MUST_CHECK int state_open_directory(const struct supervisor *supervisor, int parent,
                                    const char *path);
MUST_CHECK int state_open_home(const struct supervisor *supervisor, enum role role);
MUST_CHECK int state_open_ring(const struct supervisor *supervisor, enum role role, uint32_t index);

/* A sandbox's own directory, which is made if need be. */
MUST_CHECK int state_open_sandbox(const struct supervisor *supervisor, const char *id);
