/* What a keeper does so that a guest's work outlasts the guest. */
#pragma once

#include "microvm/keeper/exec/job.h"

/*
 * Ends the guest. If it is a VM whose disk is kept, its commands are frozen first, and it has
 * STOP_SYNC_WAIT_MS to write what it has cached. `detail` must be a literal, or NULL.
 */
void work_stop_guest(struct keeper *keeper, enum reason reason, const char *detail);

/* Has an order answered once the guest has ended. Returns false if that is not to be waited for. */
bool work_answer_at_end(struct keeper *keeper, uint64_t serial);
/* For guest_end(). */
void work_note_end(struct keeper *keeper);

/* Runs the agent's transfer of that name, and answers the order with its result. */
void work_take_fingerprint(struct keeper *keeper, uint64_t serial, const json_t *request);

/* Starts one of microvm/agent/files/transfer.h, as job_start() does. */
struct guest_job *transfer_job_start(struct keeper *keeper, const json_t *request,
                                     struct job_client *client);

/* Whether the guest comes from a snapshot in format 1, whose agent knows less. */
static inline bool work_needs_new_agent(const struct keeper *keeper)
{
    return keeper->spec.snapshot[0] && keeper->spec.snapshot_format == 1;
}
