/* One transfer of files, between a socket and a job, within the config's limits. */
#pragma once

#include "microvm/keeper/exec/job.h"

/* Takes the socket. Sends MESSAGE_ORDER_DONE when it is over. */
void file_transfer_start(struct keeper *keeper, uint64_t serial, const json_t *order, int socket);
