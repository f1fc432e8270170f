/*
 * The config's pools of VMs that are started before anybody asks. A spare is a sandbox that allows
 * nothing, that no caller sees, and that is in no record until it is taken.
 */
#pragma once

#include "control/sandbox/sandbox.h"

/* The number of the command that has a spare's code ready for its first real one. */
#define POOL_WARMING_EXEC UINT32_MAX

/* Starts what is missing, and removes what no longer fits. Call it with each tick. */
void pool_tend(struct control *control);
/* For a spare that has just booted. */
void pool_warm(struct sandbox *spare);
/* For a change of CA. */
void pool_drain(struct control *control);

/* One that is ready and fits, or NULL. */
struct sandbox *pool_find(struct control *control, const struct sandbox_spec *spec);

/* How many are ready. */
size_t pool_count_ready(const struct control *control);
