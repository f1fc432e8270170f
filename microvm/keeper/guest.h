/* The keeper's side of the guest: its agent, its console, and its end. */
#pragma once

#include "microvm/keeper/keeper.h"

/* An honest agent reads all the time, so this much unread is a sign of a dishonest one. */
#define GUEST_UNREAD_MAX (32 * MIB)

/* Starts listening to `running`; again when that may have a new agent. */
MUST_CHECK int guest_attach(struct keeper *keeper);

/* Call it after adding frames to `to_agent`. */
void guest_flush(struct keeper *keeper);

/* Stops the machine at once, and fails every command. Does nothing the second time. */
void guest_end(struct keeper *keeper, enum reason reason, const char *detail);

/* Tells control its state. One that is to go when it ends waits until its clients have all. */
void guest_report(struct keeper *keeper);
