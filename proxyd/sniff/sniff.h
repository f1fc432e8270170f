/* The start of a flow: what the client sends first, and where that lets it go. */
#pragma once

#include "proxyd/connection.h"

/* Takes the guest's socket. */
void greeting_begin(struct flow *flow, int fd);

/* For a flow whose target was chosen, and perhaps dialled, before its client spoke. */
void greeting_begin_pinned(struct flow *flow);

/* Reads from the guest while the flow is `ungreeted`. It may end the flow. */
void greeting_read(struct flow *flow);

void greeting_stop(struct flow *flow);
