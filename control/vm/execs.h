/* The commands of a launched sandbox. Their facts are in the database, and their output is with the
 * keeper. */
#pragma once

#include "control/vm/vm.h"

/*
 * Holds a checked request, with the sandbox's defaults in it, until it is started. Returns its
 * number. Fails with -EBUSY.
 */
MUST_CHECK int64_t execs_prepare(struct sandbox *sandbox, json_t *request, struct error *error);
/* Also true of a command that has been asked for and has not started yet. */
bool execs_are_running(struct sandbox *sandbox);
bool execs_is_waiting(struct sandbox *sandbox, uint64_t number);
/* Records it, and then gives it to the keeper, with a client's WebSocket unless that is -1. */
MUST_CHECK int execs_start(struct sandbox *sandbox, uint64_t number, int client,
                           struct error *error);

/* NULL if there is none. */
json_t *execs_describe(struct sandbox *sandbox, uint64_t number);
json_t *execs_describe_all(struct sandbox *sandbox);

/* Both resume the VM's `exec_waiters`. */
void execs_note_end(struct sandbox *sandbox, const struct exec_message *report);
/* After the keeper's first report: ends those that an earlier control did not get to start. */
void execs_reconcile(struct sandbox *sandbox);

void execs_release(struct sandbox *sandbox);
