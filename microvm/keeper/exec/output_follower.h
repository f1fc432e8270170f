/* Sends a command's kept output to a socket, as it is or as Server-Sent Events. */
#pragma once

#include "microvm/keeper/exec/job.h"

struct follow_options {
    int descriptor;      /* the one stream to send as it is; or 0 for both, as events */
    uint64_t offsets[2]; /* in stdout and stderr */
    bool waits;          /* for the command's end */
};

/* Takes the socket. */
void output_follower_start(struct guest_job *job, const struct follow_options *options, int socket);
