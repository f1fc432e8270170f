/* The policies in use. Each is compiled once, off the loop, and shared by all who ask for it. */
#pragma once

#include "control/control.h"
#include "lib/policy/policy.h"

struct cached_policy {
    struct table_entry entry;
    struct control *control;
    struct policy_cache_key {
        struct digest source;
        uint64_t library_version;
        uint64_t may_fall_back;
    } order;
    size_t users;
    struct compile_queue_entry waiting;

    /* The rest belongs to the helper thread until `compiled`. */
    bool compiled;
    struct list waiters;
    struct task task;
    json_t *library;
    char *source;         /* with the named policies that it uses, once compiled */
    struct digest digest; /* of that */
    bool uses_library;
    bool stale;  /* it has fallen back, and `error` says why */
    bool broken; /* the block allows nothing, and `error` says why */
    struct error error;
    struct buffer warnings;
    struct policy head;
    int block; /* sealed; negative only if memory or descriptors ran out */
};

/*
 * With `may_fall_back`, a source that does not compile with the present library keeps the named
 * policies that it has. The tenant is as for the backlog. Returns NULL if there is no memory.
 */
struct cached_policy *policy_cache_acquire(struct control *control, const json_t *source,
                                           bool may_fall_back, const char *tenant);
/* The same for a source that was compiled before, which always may. */
struct cached_policy *policy_cache_acquire_stored(struct control *control, const char *source);
void cached_policy_release(struct cached_policy **policy);

/* A source that allows nothing, with the tenant and the quarantine of a broken one. */
json_t *cached_policy_salvage(const struct cached_policy *held);

static inline struct cached_policy *cached_policy_share(struct cached_policy *policy)
{
    policy->users++;
    return policy;
}

/* Puts a compiled policy in the log, unless it has been there before, and in the database. */
MUST_CHECK int policy_store_save(struct cached_policy *policy, struct error *error);

/* Those in use that the log lacks: it was full, or has been pruned up to that time. */
void policies_log_again(struct control *control, uint64_t pruned_us);

/* Release it with file_unmap(). NULL if there is no memory. */
const struct policy *cached_policy_map(const struct cached_policy *held, struct slice *mapping);

/* What a tenant may use of the library, or with no tenant all of it. */
json_t *policy_cache_library_for(const struct control *control, const char *tenant);
