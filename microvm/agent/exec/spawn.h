/* Forks a command or a transfer, and runs it as the requested user. */
#pragma once

#include <sys/types.h>

#include "microvm/agent/system/system.h"

enum {
    STATUS_OWN_FAILURE = 125
};

struct spawned_process {
    pid_t pid;      /* also its session and process group */
    int streams[3]; /* the agent's non-blocking ends; stderr is -1 if it shares the terminal */
    int terminal;   /* or -1 */
    bool reads_terminal, syncs;
    uint32_t number;
};

/*
 * `payload` is that of FRAME_START. The child reports a failure after the fork on its stderr, and
 * exits with 125, or with 126 or 127 as a shell would.
 */
MUST_CHECK int spawn_command(struct guest_system *system, struct slice payload,
                             struct spawned_process *spawned);
