/*
 * Reads the disk of a stopped sandbox through a rescue: a second keeper that boots the disk with no
 * network and only serves files. The first request starts the rescue, and it ends when it is idle.
 */
#pragma once

#include "control/vm/vm.h"

enum {
    RESCUES_MAX = 8
};

/*
 * Like keeper_client_send(), but uses a rescue if the VM has stopped. On success, `*request` is the
 * pending request.
 */
MUST_CHECK int rescue_send_request(struct vm *vm, json_t *body, const int *descriptors,
                                   size_t count, struct keeper_client_request **request,
                                   struct error *error);

static inline bool rescue_is_running(const struct vm *vm)
{
    return channel_is_open(&vm->rescue.keeper.channel);
}

/* Returns the time since the rescue's last request, or UINT64_MAX if there is no rescue. */
uint64_t rescue_idle_ms(const struct vm *vm);

/* Counts the rescues that have a pending request. */
size_t rescues_count_busy(const struct vm_set *set);

/* Call this on each tick. */
void rescue_end_if_idle(struct vm *vm);
