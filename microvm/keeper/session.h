/* One command, between its client's WebSocket and its slot at the agent. */
#pragma once

#include "microvm/keeper/keeper.h"

/* Takes the client's socket, and borrows the sealed request. */
void session_start(struct keeper *keeper, uint32_t exec, int request, int client);

/* For a frame that the dialogue has passed. */
void session_handle(struct session *session, const struct frame *frame);

/* The VM has ended under it. */
void session_fail(struct session *session, enum reason reason, const char *detail);

/* Tells a new control of the commands that ended while there was none. */
void sessions_report(struct keeper *keeper);
