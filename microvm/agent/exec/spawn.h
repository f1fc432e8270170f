/* Starting a command as its user. */
#pragma once

#include <sys/types.h>

#include "microvm/agent/system/system.h"

enum {
    STATUS_OWN_FAILURE = 125
};

struct spawned_process {
    pid_t pid;      /* and its session and group */
    int streams[3]; /* the agent's ends, which do not block; -1 where stderr shares the terminal */
    int terminal;   /* or -1 */
    bool reads_terminal, syncs;
    uint32_t number;
};

/*
 * Takes the payload of FRAME_START. What goes wrong after the fork is said on the command's stderr,
 * with the status 125, or 126 and 127 as a shell has them.
 */
MUST_CHECK int spawn_command(struct guest_system *system, struct slice payload,
                             struct spawned_process *spawned);
