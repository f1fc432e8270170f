/* A sandbox as control knows it, from its making to its removal. steps.c does what it asks for. */
#pragma once

#include "control/policy/cache.h"
#include "control/sandbox/spec.h"

enum sandbox_state {
    SANDBOX_STARTING,
    SANDBOX_RUNNING,
    SANDBOX_REMOVING,
};

struct sandbox {
    struct control *control;
    struct table_entry by_id;
    struct link_message link;
    char *settings;     /* the request's JSON in one spelling, with a digest for the policy */
    struct range range; /* of a source */
    char token[40];     /* a client's credential, and what every sandbox's placeholders come from */
    struct cached_policy *policy;
    struct cached_policy *next_policy; /* the same, compiled with a new library */
    struct digest stored_policy;
    uint64_t created_us;

    enum sandbox_state state;
    bool has_run;
    /* Why it is being removed, unless somebody asked for that. */
    enum reason reason;
    int failure;
    char *detail;
    /* Resumed when it has settled, and when it is gone. */
    struct list waiters;

    struct list queued;
    enum {
        STEP_NONE,
        STEP_LINKING,
        STEP_TELLING,
        STEP_UNLINKING,
    } step;
    uint64_t serial;
    unsigned untold, unacknowledged; /* a bit for each role */
    bool changed;                    /* since the present step began */
    bool unlinked, has_leftovers;

    /* The latest that the supervisor has measured, and those who wait for it to do so again. */
    struct usage usage;
    struct list usage_waiters;

    struct vm *vm;                     /* if Postern started it */
    bool is_spare, is_warm, is_wanted; /* pool.c */
};

MUST_CHECK int sandboxes_load(struct control *control, struct error *error);

/* A name is a tenant's own, so that tenants cannot learn of each other's. The tenant may be "". */
struct sandbox *sandbox_find_named(struct control *control, const char *name, const char *tenant);
/* By id or name, in one tenant or with none in any. A name that several use is `ambiguous`. */
struct sandbox *sandbox_find(struct control *control, const char *name, const char *tenant,
                             bool *ambiguous);
struct sandbox *sandbox_find_handle(struct control *control, struct handle handle);

/* Oldest first. The body may destroy the one that it is given. */
#define SANDBOXES_EACH(link, control) LIST_EACH(link, &(control)->by_id.by_use)

static inline struct sandbox *sandbox_of(struct list *link)
{
    return CONTAINER_OF(link, struct sandbox, by_id.by_use);
}

/* The name and the address must be free, and the policy stored. */
MUST_CHECK int sandbox_create(struct control *control, const struct sandbox_spec *spec,
                              const char *settings, struct cached_policy *policy,
                              struct sandbox **sandbox, struct error *error);
/* The same, by making a spare the caller's. */
MUST_CHECK int sandbox_adopt(struct sandbox *spare, const struct sandbox_spec *spec,
                             const char *settings, struct cached_policy *policy,
                             struct error *error);
MUST_CHECK int sandbox_set_policy(struct sandbox *sandbox, struct cached_policy *policy,
                                  struct error *error);
void sandbox_remove(struct sandbox *sandbox);
/* Removes it, unless it may have work: then it is stopped, and its disk is kept. */
void sandbox_fail(struct sandbox *sandbox, enum reason reason, int failure, const char *detail);

/* Whether it runs, and every worker enforces its present policy. */
static inline bool sandbox_is_settled(const struct sandbox *sandbox)
{
    return sandbox->state == SANDBOX_RUNNING && !sandbox->untold && !sandbox->unacknowledged;
}

static inline struct digest sandbox_token_digest(const struct sandbox *sandbox)
{
    return digest_of(slice_of(sandbox->token));
}

/* For steps.c and vm.c, when something that the sandbox waited for has happened. */
void sandbox_note_progress(struct sandbox *sandbox);
void sandbox_destroy(struct sandbox *sandbox);

/* Its policy and its ceilings; NULL where there is none. */
void sandbox_find_layers(const struct sandbox *sandbox,
                         const struct cached_policy *layers[LAYER_COUNT]);
