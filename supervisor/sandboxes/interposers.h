/*
 * The interposers of the namespaces that are, or were, attached in place. An interposer outlives
 * its sandbox, because a detach leaves the namespace closed. It is deleted once it has no sandbox
 * and no link to its workload.
 */
#pragma once

#include "lib/base/list.h"
#include "lib/event/loop.h"
#include "netsetup/in_place/interposer.h"

/* A zeroed table is empty. */
struct interposer_table {
    struct event_base *loop;
    const struct yard *yard;
    struct pin_directory pins;
    struct list entries;
    bool is_stopped;
};

/* Opens the interposers that are in the state directory. */
MUST_CHECK int interposers_load(struct interposer_table *table, struct event_base *loop,
                                const struct yard *yard, struct error *error);

/*
 * Finds the interposer of the workload's `namespace` for a sandbox. If there is none, makes one if
 * `may_create`, and otherwise fails with -ENOLINK. Fails if another sandbox has it.
 */
MUST_CHECK int interposers_claim(struct interposer_table *table, int namespace, bool may_create,
                                 struct interposer **claimed, struct error *error);
void interposers_unclaim(struct interposer *interposer);

/* Call it on each tick. Deletes the interposers that are no longer needed. */
void interposers_sweep(struct interposer_table *table);

/* For a gateway that exits. Waits for the links that are being moved, and sweeps once more. */
void interposers_finish(struct interposer_table *table);

/* Waits for the links that are being moved, and makes no further change on its own. */
void interposers_stop(struct interposer_table *table);
void interposers_resume(struct interposer_table *table);
