/*
 * A job is something that the agent runs: a user's command, whose output is kept, or a transfer.
 * The job table holds the running jobs, one in each of the protocol's slots, and the commands that
 * have ended. It tells control when a command ends.
 */
#pragma once

#include "lib/confine/cgroup.h"
#include "lib/formats/json.h"
#include "lib/ipc/channel.h"
#include "microvm/keeper/exec/output_ring.h"
#include "microvm/keeper/guest/agent_connection.h"

/* What the job table asks of its owner, which knows the guest's state. */
struct job_table_calls {
    /* May a job start? Resumes an idle-paused guest. A failure sets the error's reason. */
    int (*admit)(void *owner, struct error *error);
    /* Frames that this callback queues reach the agent before the job's FRAME_START. */
    void (*started)(void *owner);
    void (*ended)(void *owner); /* also for a job that could not start */
    /* An ephemeral guest's command has ended, or has lost its client. */
    void (*guest_unneeded)(void *owner, enum reason reason);
    /* A killed job has not ended in time. Returns true if the owner has ended the guest. */
    bool (*kill_ignored)(void *owner);
    void (*client_left)(void *owner);
};

struct job_table {
    /* The owner sets these, and zeroes the rest. The pointers are borrowed. */
    struct event_base *loop;
    const struct keeper_launch_spec *spec;
    const struct cgroup_files *cgroup_files;
    struct agent_connection *agent;
    struct channel *control;
    uint64_t kill_wait_ms;
    uint64_t ring_capacity; /* for each stream of a command */
    const struct job_table_calls *calls;
    void *owner;

    struct guest_job *slots[FRAME_SLOTS];
    struct list commands; /* running and ended; the ended ones are in the order of their ends */
    uint64_t output_size; /* kept in all their rings */
    uint64_t output_max;  /* for that sum; the disk limit keeps it up to date */
    size_t client_count;  /* sockets that are still being served */
};

/* Receives a job's output as it arrives, and paces it with job_return_credit(). */
struct job_client {
    void (*output)(struct job_client *client, int descriptor, struct slice data);
    void (*consumed)(struct job_client *client, size_t size); /* of the input. May be NULL. */
    /* The last call. The job may be freed after it. */
    void (*ended)(struct job_client *client, const struct exec_message *report);
};

/* Reads a job's rings at its own pace. A command that has watchers is not pruned. */
struct job_watcher {
    struct list link;
    struct watch *watch; /* woken by new output, and by the job's end */
};

struct guest_job {
    struct list link;
    struct job_table *table;
    int slot; /* negative once the job has ended */
    struct exec_message report;
    bool ends_guest; /* if the guest is ephemeral */
    struct timer deadline;
    uint64_t memory_kills, refused_forks; /* the cgroup's counters when the job started */

    struct buffer input;         /* waiting for credit from the agent */
    bool input_is_complete;      /* no more will be added to `input` */
    bool has_sent_eof;           /* the agent has been told so */
    struct output_ring rings[2]; /* stdout and stderr */
    struct job_client *client;   /* or NULL */
    struct list watchers;
};

struct job_options {
    uint32_t exec;        /* the command's number, or 0 for a transfer */
    unsigned flags;       /* enum start_flag */
    uint64_t timeout_ms;  /* 0 for none */
    bool keeps_guest;     /* an ephemeral guest outlives this command */
    bool only_reads;      /* so the disk needs no sync afterwards */
    bool skips_admission; /* for the final sync, which starts while the guest refuses jobs */
};

/*
 * `request` is the JSON that exec_encode() takes. The table owns the job. A job that cannot start
 * ends at once: its client gets `ended`, and this returns NULL.
 */
struct guest_job *job_start(struct job_table *jobs, const json_t *request,
                            const struct job_options *options, struct job_client *client);

/* Sends as much of `input` as the agent's window allows, and then the end of the input. */
void job_send_input(struct guest_job *job);
/* The client calls this when it has written out all the output that it was given. */
void job_return_credit(struct guest_job *job);
/* Sends a frame whose payload is one number. After the job's end, only FRAME_KILL is sent. */
void job_send_frame(struct guest_job *job, enum frame_kind kind, uint64_t number, size_t width);
/* Kills the job's whole process tree, even if the command itself has ended. */
void job_kill(struct guest_job *job, enum reason reason);
/* For a client that goes before its job ends. Kills the job, which may be freed on return. */
void job_abandon(struct guest_job *job);

/* For a job's frame that has passed the checker. */
void jobs_handle_frame(struct job_table *jobs, const struct agent_frame *frame);

/* NULL if there is no such command, or it has been pruned. */
struct guest_job *jobs_find(struct job_table *jobs, uint64_t exec);
bool jobs_are_running(const struct job_table *jobs);
/* Writes the number of the command in each slot, or 0. */
void jobs_list_running(const struct job_table *jobs, uint32_t execs[FRAME_SLOTS]);
/* Ends every running job, because the guest has ended. */
void jobs_fail_all(struct job_table *jobs, enum reason reason, const char *detail);
/* Reports every ended command again, for a control that has just connected. */
void jobs_report_ended(struct job_table *jobs);

/* Sessions, followers and transfers count themselves while they have a socket. */
void jobs_add_client(struct job_table *jobs);
void jobs_remove_client(struct job_table *jobs);
