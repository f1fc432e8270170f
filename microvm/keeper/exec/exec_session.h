/* A command that is attached to its client's WebSocket, and is killed if that goes. */
#pragma once

#include "microvm/keeper/exec/job.h"

/* Takes the client's socket. */
void exec_session_start(struct keeper *keeper, const json_t *request,
                        const struct job_options *options, int client);
