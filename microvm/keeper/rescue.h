/*
 * Reading a stopped sandbox. A second keeper starts a guest from the same image and disk, with no
 * network. That guest runs only the gateway's own agent, and only for transfers. So the host never
 * mounts a disk that a VM has had.
 *
 * This keeper is born with its channel to control, and ends with it.
 */
#pragma once

#include "microvm/keeper/keeper.h"

/* False if control has given up on it already. */
bool rescue_control_is_connected(void);

/* Ends whatever is left of the sandbox's own guest, and opens its disk. */
MUST_CHECK int rescue_take_disk(struct machine_config *machine, struct error *error);

/* Takes control's orders once the guest is up, or has failed. Until then they wait unread. */
void rescue_serve(struct keeper *keeper);
