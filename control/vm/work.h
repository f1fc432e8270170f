/*
 * A sandbox's work: what it has changed under the paths that its owner wants back. While there may
 * be any, the sandbox's disk is kept, however it ends.
 *
 * For each path the owner gives the fingerprint (lib/files/manifest.h) of the state that it already
 * has. There is work waiting if the guest's present fingerprint is not the sum of those. A guest
 * can lie about that, and so lose only its own work.
 *
 * It is stored in the VM's `facts`, as `work`: `paths`, `origin` and `linger` as the API has them,
 * and `fingerprint` while the present one is known.
 */
#pragma once

#include "control/vm/vm.h"

enum {
    WORK_PATHS_MAX = 1024
};

enum work_state {
    WORK_NONE,
    WORK_UNKNOWN, /* something has run since the last look */
    WORK_WAITING,
};

bool work_is_tracked(const struct vm *vm);
enum work_state work_state_of(const struct vm *vm);
const char *work_state_name(enum work_state state);

/* Of the API's members, already checked. Those of `paths` and `origin` are added to the earlier. */
MUST_CHECK int work_update(struct sandbox *sandbox, const json_t *members);

/* The guest's files may change from now on, or may have changed. Does not store that. */
void work_note_activity(struct vm *vm);

/* Has the present fingerprint taken. The order's answer has it in `size`. */
struct keeper_request *work_request_fingerprint(struct sandbox *sandbox, struct error *error);
bool work_differs(const struct vm *vm, uint64_t fingerprint);

/* Whether it is kept only in case its owner wants files that are not work, and so may give way. */
bool work_is_evictable(const struct sandbox *sandbox);

/* Looks for work in a stopped sandbox, and removes one that has none once its time is up. */
void work_tidy(struct sandbox *sandbox, uint64_t now_us);
