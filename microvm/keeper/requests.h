/*
 * control's requests to a keeper. A request is JSON, so that a keeper still works with a later
 * gateway. Its "order" key is one of the names below, and each gets one MESSAGE_KEEPER_REPLY.
 *
 *     Name         Other keys                                   Descriptors
 *     start        exec, request, timeout_ms, no_sudo           a WebSocket, if attached
 *     follow       exec, descriptor, stdout, stderr, waits      a socket
 *     signal       exec, signal (if none, kill the whole tree)
 *     transfer     request, size_max, count_max                 a socket
 *     fingerprint  request
 *     terms        name, expires_us, idle_ms, pids, ephemeral,
 *                  keeps_work
 *     pause
 *     resume
 *     stop
 *     snapshot                                                  the state, memory and disk files
 */
#pragma once

#include "microvm/keeper/keeper.h"

/* A channel_handler whose owner is the struct keeper. */
void requests_handle(void *owner, struct message *message);
