/*
 * The table of the sandboxes that a worker serves, kept up to date by messages from control.
 * Sandboxes with the same policy share one mapping of it. A change is acknowledged only after the
 * worker's callback has acted on it.
 */
#pragma once

#include "lib/worker/counters.h"
#include "lib/worker/worker.h"

/* One sandbox. Each worker embeds this as the first member of its own struct for a sandbox. */
struct member {
    struct handle handle;
    struct identity identity;
    struct judge judge;
    struct shared_policy *shared[LAYER_COUNT];
    struct entrance entrance;
    struct table_entry by_entrance;
    struct tally tally; /* not mapped in keyd */
    bool stale;         /* control has restarted, and has not sent this sandbox again yet */
};

struct roster_calls {
    size_t member_size;
    /*
     * Each callback may be NULL. `join` is called for a new sandbox, `update` after `join` and
     * after every change, and `leave` on removal, also if `join` has failed. A callback keeps a
     * descriptor with fd_take().
     */
    int (*join)(void *owner, struct member *member, int *descriptors);
    void (*update)(void *owner, struct member *member, int *descriptors);
    void (*leave)(void *owner, struct member *member);
};

struct roster {
    struct worker *worker;
    const struct roster_calls *calls;
    struct table policies;
    struct table clients, sources; /* standalone callers, by token and by address range */
    struct member *slots[SANDBOXES_MAX + 1];
    size_t count;
};

void roster_init(struct roster *roster, struct worker *worker, const struct roster_calls *calls);

/* The worker passes every message from control to this function. */
void roster_handle(struct roster *roster, struct message *message);

/* Takes a reference to a sandbox's policies, which stay mapped even if the sandbox is removed. */
void roster_share_layers(const struct member *member, struct shared_policy *layers[LAYER_COUNT]);
void roster_release_layers(struct roster *roster, struct shared_policy **layers);

struct member *roster_find(const struct roster *roster, struct handle handle);
/* Finds a sandbox by the mark that the yard's firewall puts on its packets. */
struct member *roster_find_mark(const struct roster *roster, uint32_t mark);
/* These two find a caller of the config's `listen`. If several ranges match, the narrowest wins. */
struct member *roster_find_token(const struct roster *roster, struct slice token);
struct member *roster_find_source(const struct roster *roster, const struct address *address);
