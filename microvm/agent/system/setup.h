/* Turns an initramfs, or bubblewrap's mounts, into a usable system, as the keeper's frames say. */
#pragma once

#include "microvm/agent/system/system.h"

/* Returns the channel to the keeper. `argument` is the agent's first, or NULL. */
MUST_CHECK int setup_start(struct guest_system *system, const char *argument, struct error *error);

/* Handles the frames from FRAME_PREPARE to FRAME_DEMOTE. A failure is fatal to the sandbox. */
MUST_CHECK int setup_handle_frame(struct guest_system *system, const struct agent_frame *frame,
                                  struct error *error);

/* Returns the payload of FRAME_PONG, as one 2-byte number. */
unsigned setup_measure_load(const struct guest_system *system);
