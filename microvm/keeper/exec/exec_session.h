/* A command that is attached to its client's WebSocket, and is killed if the client goes. */
#pragma once

#include "microvm/keeper/exec/job.h"

/* Takes ownership of the socket `client`. The session frees itself when it ends. */
void exec_session_start(struct job_table *jobs, const json_t *request,
                        const struct job_options *options, int client);
