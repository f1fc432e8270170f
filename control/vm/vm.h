/* control's side of a launched sandbox: what it knows of it, and the orders to its keeper. */
#pragma once

#include "control/sandbox/sandbox.h"

struct vm {
    struct plan plan;
    /*
     * Kept in the database. `request` has the plan's members, with all that they inherit. Then
     * there are `digest`, `snapshot`, `vmm`, `volumes` (by id), `volumes_max` (see
     * disk_quota.h), `lifetime_ms`, `expires_us` and
     * `state`; a clone's `accel` and `has_mounts`; `spare` or `pooled` for one of a pool; the
     * `snapshot_format` that its agent belongs to; `work` (see work.h); `end`, once it has stopped;
     * and `disk_only` once it has lost its link.
     */
    json_t *facts;
    struct channel keeper;
    struct vm_message report;
    bool has_booted;
    struct list orders;

    /* rescue.c */
    struct channel rescue;
    uint64_t rescue_used_ms;

    /* work.c */
    uint64_t activity; /* counts what may have changed the guest's files */
    unsigned checks_under_way;
    bool has_unreadable_disk;

    /* alerts.c */
    struct pressure {
        uint64_t since_ms, quiet_until_ms;
    } pressures[GAUGE_COUNT];
    bool is_overlong;

    /* execs.c */
    uint64_t execs_made, execs_inherited;
    struct list waiting_execs, exec_waiters;
};

struct keeper_request;
typedef void order_handler(struct sandbox *sandbox, struct keeper_request *order,
                           struct order_done_message *answer);

struct keeper_request {
    struct list link;
    uint64_t serial;
    const struct channel *channel; /* to the keeper that has it */
    order_handler *done;           /* may be NULL, and may change the answer */
    json_t *context;               /* which the order releases */
    struct list waiters; /* resumed after `done`, with the answer in control's `order_answer` */
};

/* Borrows the spec's `launch`. NULL if there is no memory. */
struct vm *vm_new(const struct sandbox_spec *spec);
/* Ends its orders and commands. */
void vm_abandon(struct sandbox *sandbox);
void vm_release(struct sandbox *sandbox);

/* Sets the two descriptors of MESSAGE_LINK_ENSURE. */
void vm_open_plan(struct sandbox *sandbox, int descriptors[2]);
/* Takes the descriptor. */
void vm_connect(struct sandbox *sandbox, int keeper);

/* Takes the body (see microvm/keeper/orders.h), and borrows the rest. NULL if it cannot be sent. */
struct keeper_request *vm_order(struct sandbox *sandbox, json_t *body, const int *descriptors,
                                size_t count);

/* For rescue.c, which has a channel of its own. */
struct keeper_request *vm_order_on(struct sandbox *sandbox, struct channel *channel, json_t *body,
                                   const int *descriptors, size_t count);
void vm_take_answer(struct sandbox *sandbox, const struct channel *channel,
                    const struct order_done_message *answer);
void vm_fail_orders(struct sandbox *sandbox, const struct channel *channel, int status,
                    const char *cause);

/* For a sandbox with work whose link or keeper has failed: stops it, and keeps its disk. */
void vm_keep_only_disk(struct sandbox *sandbox, enum reason reason, const char *detail);
/* The supervisor has found no keeper for such a one. */
void vm_note_keeper_gone(struct sandbox *sandbox);

struct keeper_request *vm_send_terms(struct sandbox *sandbox);
/* Has it end that long from now, or with 0 never, and tells the keeper all its terms. */
struct keeper_request *vm_set_lifetime(struct sandbox *sandbox, uint64_t lifetime_ms);

static inline const json_t *vm_request(const struct vm *vm)
{
    return json_object_get(vm->facts, "request");
}

const char *vm_state_name(const struct vm *vm);
void vm_describe(const struct sandbox *sandbox, json_t *facts);

/* Removes those that have been stopped for long, unless they have work. Call it with each tick. */
void vms_tidy(struct control *control);
