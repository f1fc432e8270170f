/* The policies in use. Each is compiled once, off the loop, and shared by its source's digest. */
#pragma once

#include "control/control.h"
#include "lib/policy/policy.h"

struct held_policy {
    struct table_entry entry;
    struct control *control;
    struct digest digest;
    size_t users;
    bool stored; /* the database has its source, and the log its text */

    /* The rest belongs to the helper thread until `compiled`. */
    bool compiled;
    struct list waiters;
    struct task task;
    char *source; /* until it is stored */
    bool broken;  /* then the block allows nothing, and `error` says why */
    struct error error;
    struct buffer warnings;
    struct policy head;
    int block; /* sealed; negative only if memory or descriptors ran out */
};

/* `source` is from policy_source_text(). Returns NULL if there is no memory. */
struct held_policy *policies_acquire(struct control *control, const char *source);
/* For a source that came from the database. */
struct held_policy *policies_restore(struct control *control, const char *source);
void policies_release(struct held_policy **policy);

static inline struct held_policy *policies_share(struct held_policy *policy)
{
    policy->users++;
    return policy;
}

/* Puts a compiled policy in the log, unless it has been there before, and in the database. */
MUST_CHECK int policies_store(struct held_policy *policy, struct error *error);
