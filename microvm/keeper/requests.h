/*
 * What control asks of a keeper. An order is JSON, so that a keeper and a later gateway can still
 * work together. Each is answered with one MESSAGE_ORDER_DONE.
 *
 *     start     exec, request, timeout_ms, no_sudo; perhaps with a WebSocket
 *     follow    exec, descriptor, stdout, stderr, waits; with a socket
 *     signal    exec, signal; without a signal it kills all that came of the command
 *     transfer  request, size_max, count_max; with a socket
 *     fingerprint  request
 *     terms     name, expires_us, idle_ms, pids, ephemeral, keeps_work
 *     pause, resume, stop
 *     snapshot  with the three files
 */
#pragma once

#include "microvm/keeper/keeper.h"

/* A channel_handler for a struct keeper. */
void requests_handle(void *owner, struct message *message);
