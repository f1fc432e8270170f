/*
 * The sandboxes that a worker serves, as control describes them. The roster shares one mapping of
 * each policy, and acknowledges a change once the worker's callback has acted on it.
 */
#pragma once

#include "lib/worker/tally.h"
#include "lib/worker/worker.h"

/* The first member of the worker's own struct for a sandbox. */
struct member {
    struct handle handle;
    struct identity identity;
    struct judge judge;
    struct shared_policy *shared[LAYER_COUNT];
    struct entrance entrance;
    struct table_entry by_entrance;
    struct tally tally; /* not mapped in keyd */
    bool stale;         /* the present control has not named it */
};

struct roster_calls {
    size_t member_size;
    /*
     * Each may be NULL. `update` follows `join`, and any change. They take the descriptors that
     * they keep, and `leave` follows a failure.
     */
    int (*join)(void *owner, struct member *member, int *descriptors);
    void (*update)(void *owner, struct member *member, int *descriptors);
    void (*leave)(void *owner, struct member *member);
};

struct roster {
    struct worker *worker;
    const struct roster_calls *calls;
    struct table policies;
    struct table clients, sources; /* by token, and by range */
    struct member *slots[SANDBOXES_MAX + 1];
    size_t count;
};

void roster_init(struct roster *roster, struct worker *worker, const struct roster_calls *calls);

/* Takes every message whose sender is control. */
void roster_handle(struct roster *roster, struct message *message);

/* Keeps a sandbox's policies mapped, whatever becomes of it, until they are released. */
void roster_share_layers(const struct member *member, struct shared_policy *layers[LAYER_COUNT]);
void roster_release_layers(struct roster *roster, struct shared_policy **layers);

struct member *roster_find(const struct roster *roster, struct handle handle);
/* By the mark that the yard puts on its packets. */
struct member *roster_find_mark(const struct roster *roster, uint32_t mark);
/* Callers of the config's `listen`. Of several ranges, the narrowest. */
struct member *roster_find_token(const struct roster *roster, struct slice token);
struct member *roster_find_source(const struct roster *roster, const struct address *address);
