/* Runs the agent's transfers (microvm/protocol/transfer.h) as jobs. */
#pragma once

#include "microvm/keeper/exec/job.h"

enum transfer_trait {
    TRANSFER_WRITES = 1 << 0,           /* it changes the guest's files */
    TRANSFER_SENDS_ARCHIVE = 1 << 1,    /* its stdout is a tar archive */
    TRANSFER_RECEIVES_ARCHIVE = 1 << 2, /* its stdin is a tar archive */
    TRANSFER_HAS_TOP_ENTRY = 1 << 3,    /* its archive is one named file or directory */
    TRANSFER_KEEPS_ALL_LINKS = 1 << 4,  /* its client checks symbolic links itself */
    TRANSFER_NEEDS_NEW_AGENT = 1 << 5,  /* see guest/old_agent.h */
};

/* The mask of traits of the transfer that `request` names. */
unsigned transfer_job_traits(const json_t *request);

/* As job_start(). The request's command is the transfer's name and its arguments. */
struct guest_job *transfer_job_start(struct job_table *jobs, const json_t *request,
                                     struct job_client *client);

/*
 * Runs a "fingerprint" transfer, and sends the result as the reply to control's request `serial`.
 */
void transfer_job_fingerprint(struct job_table *jobs, uint64_t serial, const json_t *request);

/*
 * Syncs the disks of a guest that is stopping, and so admits no other job. `done` is called once,
 * whether or not the sync worked, and possibly before this returns.
 */
void transfer_job_final_sync(struct job_table *jobs, void (*done)(void *owner), void *owner);

/* The best description of a failed transfer. `error_text` is its stderr, which may be empty. */
const char *transfer_job_explain(const struct exec_message *report, const char *error_text);
