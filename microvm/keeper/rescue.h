/*
 * Reading the files of a stopped sandbox. A second keeper starts a guest from the same image and
 * disk, with no network. That guest runs only Postern's own agent, and only for transfers. The host
 * therefore never mounts a disk that a VM has had.
 *
 * A rescue keeper inherits its channel to control, and exits when the channel closes.
 */
#pragma once

#include "microvm/keeper/keeper.h"

/* False if control has already closed the channel. */
bool rescue_control_is_connected(void);

/* Starts reading control's requests once the guest has booted or failed. */
void rescue_serve(struct keeper *keeper);
