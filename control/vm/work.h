/* Checks a VM for work (see work_state.h), and decides how long a stopped VM must be kept. */
#pragma once

#include "control/vm/vm.h"

/* Applies and saves the validated body of a PATCH. */
MUST_CHECK int vm_work_update(struct vm *vm, const json_t *members);

/* Asks for the guest's current fingerprint, which the reply has in `size`. */
MUST_CHECK int vm_work_request_fingerprint(struct vm *vm, struct keeper_client_request **request,
                                           struct error *error);

/* Starts a check of a stopped VM whose work is unknown, unless too many checks are running. */
void vm_work_check_in_background(struct vm *vm);

/* Whether a stopped VM has no work, and has been kept for long enough. */
bool vm_is_due_for_removal(const struct vm *vm, uint64_t now_us);

/*
 * Whether a VM is kept only in case its owner wants files that are not work. A new sandbox may take
 * its name, volumes or room. Accepts NULL.
 */
bool vm_is_evictable(const struct vm *vm);
