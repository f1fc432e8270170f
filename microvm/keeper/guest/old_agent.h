/*
 * A snapshot contains its agent. The agent in a snapshot of format 1, which release 0.1.0 wrote,
 * has no disk limit and no workspace transfers. The keeper copies the current agent into such a
 * guest, and runs that copy as an ordinary command for each transfer that the old one lacks.
 */
#pragma once

#include "lib/ipc/protocol/keeper.h"

#define AGENT_COPY_PATH "/run/postern-agent"

static inline bool guest_has_old_agent(const struct keeper_launch_spec *spec)
{
    return spec->snapshot[0] && spec->snapshot_format == 1;
}
