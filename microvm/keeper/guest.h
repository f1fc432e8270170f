/* The keeper's side of the VM: its agent, its console, and its end. */
#pragma once

#include "microvm/keeper/keeper.h"
#include "microvm/keeper/vmm.h"

/* Takes the descriptors. */
MUST_CHECK int guest_attach(struct keeper *keeper, const struct running_machine *running);

/* Call it after adding frames to `to_agent`. */
void guest_flush(struct keeper *keeper);

/* Kills the VMM, and fails every command. Does nothing the second time. */
void guest_end(struct keeper *keeper, enum reason reason, const char *detail);

/* Tells control the VM's state. An ended VM waits until its last output is with its client. */
void guest_report(struct keeper *keeper);
