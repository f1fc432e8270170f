/*
 * Every change of a sandbox's state. Each function stores the change, and queues the reconciler's
 * work; the caller's event handler then ends with control_run_reconciler().
 *
 *   STARTING -- workers in sync, and any VM has booted --> RUNNING
 *   STARTING, RUNNING -- sandbox_remove() or sandbox_fail() --> REMOVING --> sandbox_destroy()
 */
#pragma once

#include "control/sandbox/sandbox.h"
#include "control/sandbox/spec.h"

/*
 * Restores the sandboxes from the database. Those that were being created or removed are removed.
 */
MUST_CHECK int sandboxes_load(struct sandbox_registry *registry, struct error *error);

/* The name and address must be free, and the policy must have been saved. Shares the policy. */
MUST_CHECK int sandbox_create(struct sandbox_registry *registry, const struct sandbox_spec *spec,
                              const char *settings, struct cached_policy *policy,
                              struct sandbox **created, struct error *error);

/* Like sandbox_create(), but turns a spare VM into the requested sandbox. */
MUST_CHECK int sandbox_adopt(struct sandbox *spare, const struct sandbox_spec *spec,
                             const char *settings, struct cached_policy *policy,
                             struct error *error);

/* Shares the policy. After a failure the old policy stays in force. */
MUST_CHECK int sandbox_set_policy(struct sandbox *sandbox, struct cached_policy *policy,
                                  struct error *error);

/* Starts the removal. The sandbox stays valid until its waiters have been resumed. */
void sandbox_remove(struct sandbox *sandbox);

/* Removes the sandbox. A VM that may have work is stopped instead, and its disk is kept. */
void sandbox_fail(struct sandbox *sandbox, enum reason reason, int code, const char *detail);

/*
 * Call this when the reconciler or the VM has advanced. Moves to RUNNING, and resumes the waiters.
 */
void sandbox_note_progress(struct sandbox *sandbox);

/* Frees a sandbox whose link is gone, and that no worker knows any more. */
void sandbox_destroy(struct sandbox *sandbox);

/*
 * Call this on each tick. Checks the launched sandboxes' ages, and removes stopped ones and expired
 * clients when due.
 */
void sandboxes_tick(struct sandbox_registry *registry);
