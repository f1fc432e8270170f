/* Sends a command's kept output to a socket, either raw or as Server-Sent Events. */
#pragma once

#include "microvm/keeper/exec/job.h"

struct follow_options {
    int descriptor;      /* 1 or 2 to send that stream raw, or 0 for both as events */
    uint64_t offsets[2]; /* where to start in stdout and stderr */
    bool waits;          /* keep sending until the command ends */
};

/* Takes ownership of `socket`. The follower frees itself when it is done or the client goes. */
void output_follower_start(struct guest_job *job, const struct follow_options *options, int socket);
