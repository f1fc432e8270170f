/*
 * The compiled policies that are in use. Each source is compiled once, on the helper thread, and
 * the result is shared by reference count. The cache also holds the named policies, which a
 * source may extend.
 */
#pragma once

#include "control/db/db.h"
#include "control/policy/compile_queue.h"

struct policy_cache {
    struct control_process *process;
    struct control_db *db;
    void (*on_compiled)(void *owner); /* called after each policy's own waiters */
    void *owner;

    struct table policies;
    struct compile_queue queue;
    bool is_compiling;
    json_t *named_policies;
    uint64_t named_policies_version;
    bool needs_refresh; /* see control/sandbox/policy_refresh.h */
};

struct cached_policy {
    struct table_entry entry;
    struct policy_cache *cache;
    struct policy_cache_key {
        struct digest source;
        uint64_t named_policies_version;
        uint64_t may_fall_back;
    } key;
    size_t references;
    struct compile_queue_entry queued;
    bool compiled;
    struct list waiters; /* resumed when `compiled` is set */

    /* The helper thread owns the remaining members until `compiled` is set. */
    struct offload_task task;
    json_t *named_policies;
    char *source;         /* once compiled, includes the named policies that it extends */
    struct digest digest; /* of `source` */
    bool uses_named_policies;
    bool stale;  /* compiled with its own older copy of the named policies; `error` says why */
    bool broken; /* did not compile, so `block` allows nothing; `error` says why */
    struct error error;
    struct buffer warnings;
    struct policy head; /* a copy of the block's fixed-size header */
    int block;          /* a sealed memfd; negative only if memory or descriptors ran out */
};

/*
 * Replaces the named policies with the JSON in a sealed memfd, which is borrowed, and asks for a
 * refresh.
 */
MUST_CHECK int policy_cache_load_named_policies(struct policy_cache *cache, int sealed,
                                                struct error *error);

/* Returns a new reference to the named policies that a tenant may use. "" gets all of them. */
json_t *policy_cache_named_policies_for(const struct policy_cache *cache, const char *tenant);

/*
 * Returns a reference to the policy, which may not be compiled yet, or NULL if memory runs out.
 * With `may_fall_back`, a source that does not compile with the current named policies uses the
 * named policies that are embedded in it. `tenant` selects the place in the compile queue.
 */
struct cached_policy *policy_cache_acquire(struct policy_cache *cache, const json_t *source,
                                           bool may_fall_back, const char *tenant);

/* Like policy_cache_acquire(), for a source that has compiled before. It may always fall back. */
struct cached_policy *policy_cache_acquire_stored(struct policy_cache *cache, const char *source);

static inline struct cached_policy *cached_policy_share(struct cached_policy *policy)
{
    policy->references++;
    return policy;
}

/* Drops a reference, if there is one, and sets the pointer to NULL. */
void cached_policy_release(struct cached_policy **policy);

/*
 * Call this when a policy takes effect. If its named policies are out of date, a refresh is
 * requested.
 */
void cached_policy_note_applied(const struct cached_policy *policy);

/* Returns a source that allows nothing, but keeps the tenant and quarantine of a broken policy. */
json_t *cached_policy_empty_source(const struct cached_policy *cached);

/* Returns a sealed memfd with the source that `block` was compiled from, or a negative errno. */
MUST_CHECK int cached_policy_seal_source(const struct cached_policy *cached);

/* Maps the compiled block, or returns NULL. Release `mapping` with file_unmap(). */
const struct policy *cached_policy_map(const struct cached_policy *cached, struct slice *mapping);
