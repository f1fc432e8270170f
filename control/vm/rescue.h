/*
 * control's side of reading a stopped sandbox: see microvm/keeper/rescue.h. A rescue is started by
 * the first order that needs it, and ended when it has not been used for a while.
 */
#pragma once

#include "control/vm/vm.h"

enum {
    RESCUES_MAX = 8
};

/* As vm_order(), but for the rescue if the sandbox has stopped. */
struct keeper_request *rescue_order(struct sandbox *sandbox, json_t *body, const int *descriptors,
                                    size_t count, struct error *error);

/* Those that have an order. */
size_t rescues_count_busy(const struct control *control);

/* For how long it has had no order; UINT64_MAX if there is none. */
uint64_t rescue_idle_ms(const struct vm *vm);

/* Ends one that is no longer used. Call it with each tick. */
void rescue_tidy(struct sandbox *sandbox);
