/* control's side of a launched sandbox: the channel to its keeper, and the commands run in it. */
#pragma once

#include "control/sandbox.h"

/* Takes the descriptor. */
void vm_connect(struct sandbox *sandbox, int keeper);
void vm_release(struct sandbox *sandbox);

/* Holds a checked request until its stream comes. Returns its number. Fails with -EBUSY. */
MUST_CHECK int64_t vm_prepare_exec(struct sandbox *sandbox, json_t *request, struct error *error);
bool vm_has_exec(struct sandbox *sandbox, uint64_t number);
/* Records the command, then gives it and the client's socket to the keeper. */
void vm_start_exec(struct sandbox *sandbox, uint64_t number, int client);
