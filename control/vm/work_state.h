/*
 * A sandbox's work: its changes under the paths that the owner wants to pull back. While there may
 * be any, the sandbox's disk is kept, however the sandbox ends.
 *
 * For each path, the owner gives the fingerprint (lib/files/manifest.h) of the state that it
 * already has. Work is waiting if the guest's current fingerprint differs from the sum of those. A
 * guest can lie about its fingerprint, but then loses only its own work.
 */
#pragma once

#include "lib/formats/json.h"

enum {
    WORK_PATHS_MAX = 1024
};

enum work_state {
    WORK_NONE,
    WORK_UNKNOWN, /* something has run since the last fingerprint was taken */
    WORK_WAITING,
};

struct vm_work {
    /* Stored. Both objects are NULL until the first update. */
    json_t *paths;  /* maps each path to the owner's fingerprint, in hex */
    json_t *origin; /* the CLI's own notes, which control does not interpret */
    bool linger;    /* keep an ephemeral sandbox for vm.keep_stopped even if it has no work */
    bool has_fingerprint;
    uint64_t fingerprint; /* the guest's current one */

    uint64_t activity; /* counts the events that may have changed the guest's files */
    unsigned pending_checks;
    bool is_unreadable; /* the stopped sandbox's disk could not be checked */
};

static inline bool work_is_tracked(const struct vm_work *work)
{
    return json_object_size(work->paths) > 0;
}

enum work_state work_get_state(const struct vm_work *work);
const char *work_state_name(enum work_state state);

/* Whether a guest with this fingerprint has changes that the owner lacks. */
bool work_differs(const struct vm_work *work, uint64_t fingerprint);

/* Forgets the fingerprint, because the guest's files may change or may have changed. */
void work_note_activity(struct vm_work *work);

/* Adds the validated `paths` and `origin` of `members` to the earlier ones, and sets `linger`. */
void work_merge(struct vm_work *work, const json_t *members);

/* Returns the stored members as a new object, or NULL if there has been no update. */
json_t *work_serialize(const struct vm_work *work);
void work_deserialize(struct vm_work *work, const json_t *stored);
void work_release(struct vm_work *work);
