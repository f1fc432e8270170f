/* Something that runs in the guest: a command, whose output is kept, or a transfer. */
#pragma once

#include "lib/base/json.h"
#include "microvm/keeper/exec/output_ring.h"
#include "microvm/keeper/keeper.h"

/* Whoever takes a job's output as it comes, and so can hold it up. */
struct job_client {
    void (*output)(struct job_client *client, int descriptor, struct slice data);
    void (*consumed)(struct job_client *client, size_t size);
    /* The last call. After it the job may be gone. */
    void (*ended)(struct job_client *client, const struct exec_message *report);
};

/* Whoever reads its tapes. */
struct job_watcher {
    struct list link;
    struct watch *watch; /* which is woken at each change */
};

struct guest_job {
    struct list link;
    struct keeper *keeper;
    int slot; /* negative once it has ended */
    struct exec_message report;
    bool ends_guest;
    struct timer deadline;
    uint64_t memory_kills, refused_forks; /* when it started */

    struct buffer input; /* beyond the agent's window */
    bool input_ends, input_ended;
    struct output_ring rings[2];
    struct job_client *client; /* or NULL */
    struct list watchers;
};

struct job_options {
    uint32_t exec;  /* 0 for a transfer */
    unsigned flags; /* enum start_flag */
    uint64_t timeout_ms;
    bool keeps_guest; /* even an ephemeral one */
    bool only_reads;
};

/* `request` is for exec_encode(). One that cannot start has ended, and this returns NULL. */
struct guest_job *job_start(struct keeper *keeper, const json_t *request,
                            const struct job_options *options, struct job_client *client);

/* Passes on what it can of `input`. */
void job_send_input(struct guest_job *job);
/* For its client, when that has written out all that it was given. */
void job_return_credit(struct guest_job *job);
void job_send_frame(struct guest_job *job, enum frame_kind kind, uint64_t number, size_t width);
/* Ends all that came of it, also if the command itself has ended. */
void job_kill(struct guest_job *job, enum reason reason);

/* For a frame that the dialogue has passed. */
void job_handle_frame(struct guest_job *job, const struct frame *frame);

struct guest_job *jobs_find(struct keeper *keeper, uint64_t exec);
bool jobs_are_running(const struct keeper *keeper);
/* The guest has ended under them. */
void jobs_fail(struct keeper *keeper);
/* Tells a new control of all that have ended. */
void jobs_report(struct keeper *keeper);

/* For clients and watchers, whom an ephemeral guest's end waits for. */
void jobs_lose_client(struct keeper *keeper);
