/* Pausing, resuming, extending and killing a launched sandbox; and what its other routes share. */
#pragma once

#include "control/api/server/call.h"
#include "control/vm/vm.h"

void vm_handle_pause(struct api_call *call);
void vm_handle_resume(struct api_call *call);
void vm_handle_extend(struct api_call *call);
void vm_handle_kill(struct api_call *call);

enum vm_need {
    NEEDS_KEEPER, /* it may have stopped */
    NEEDS_DISK,   /* it may have stopped, but not be paused */
    NEEDS_GUEST,  /* it may be paused */
    NEEDS_RUNNING,
};

/* Sets the call's sandbox. Without one that fits, the call has been failed. */
bool call_find_vm(struct api_call *call, enum vm_need need);

/* Fails the call if the order is NULL. */
void lifecycle_await(struct api_call *call, struct keeper_request *order, call_step *next,
                     uint64_t limit_ms);
/* For `next`: fails the call if the keeper did. `absent` is the problem for -ENOENT. */
bool lifecycle_check_answer(struct api_call *call, enum api_problem absent);
