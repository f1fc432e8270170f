/* Receives the messages of a launched sandbox's keeper, and applies them to the sandbox. */
#pragma once

#include "control/sandbox/sandbox.h"

/* Takes `fd`, a new channel to the keeper. */
void keeper_events_connect(struct sandbox *sandbox, int fd);

/* Marks a disk-only sandbox as stopped, once its keeper is known to be gone. */
void keeper_events_note_gone(struct sandbox *sandbox);
