/* Runs the transfers that microvm/protocol/transfer.h lists. */
#pragma once

#include "microvm/agent/system/account.h"
#include "microvm/agent/system/system.h"

/*
 * Call it in a child of the agent. `will_be_synced` says that the agent syncs the disk afterwards.
 * Returns the exit status.
 */
int transfer_run(const struct guest_system *system, const struct guest_account *user,
                 char **arguments, bool will_be_synced);
