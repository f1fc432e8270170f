/* Gathers what a VM boots from: the image's files, an initramfs with the agent, a blank disk. */
#pragma once

#include "lib/ipc/message.h"
#include "microvm/keeper/vmm.h"

/* Sets the machine's four files. */
MUST_CHECK int outfit_machine(const struct link_message *request, struct machine *machine,
                              struct error *error);
void outfit_release(struct machine *machine);
