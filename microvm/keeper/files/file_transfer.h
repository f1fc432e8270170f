/*
 * An upload or a download: relays bytes between a client's socket and a transfer job in the guest,
 * and enforces the config's limits on size and file count.
 */
#pragma once

#include "microvm/keeper/exec/job.h"

/* Takes ownership of `socket`. Replies to control's request `serial` when the transfer ends. */
void file_transfer_start(struct job_table *jobs, uint64_t serial, const json_t *body, int socket);
