/* Takes snapshots of running microVMs. */
#pragma once

#include "control/sandbox/sandbox.h"

/*
 * Asks the keeper to write a snapshot, which is stored when the keeper replies, even if the caller
 * has gone. The reply's `context` is the snapshot's metadata. Returns NULL on failure.
 */
struct keeper_client_request *snapshot_take(struct sandbox *sandbox, const char *name);
