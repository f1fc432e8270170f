/* Long work for one client, done in steps and sent as a chunked HTTP response at its own pace. */
#pragma once

#include "lib/base/list.h"
#include "lib/ipc/message.h"
#include "lib/net/stream.h"

enum {
    JOB_QUEUES = 64
};

struct reader_jobs {
    struct event_base *loop;
    const struct settings *settings;
    int directory, trust;
    struct list all;
    size_t count;
    /* Those that wait for a step, by the hash of their tenant. The lanes take turns. */
    struct list queues[JOB_QUEUES];
    size_t next_queue;
    struct timer work;
};

enum reader_job_progress {
    JOB_DONE,
    JOB_CONTINUES,
    JOB_CAUGHT_UP, /* until the log grows */
};

struct reader_job;

struct reader_job_ops {
    /* Returns enum scan_progress. After a failure the client sees a response that is not whole. */
    int (*step)(struct reader_job *job, struct buffer *out);
    void (*release)(struct reader_job *job); /* also frees it */
};

/* Embedded in the work's own struct. */
struct reader_job {
    struct list link, waiting;
    struct list *queue;
    struct reader_jobs *jobs;
    const struct reader_job_ops *ops;
    struct stream client;
    struct timer stall;
    struct buffer output;
    enum reader_job_progress progress;
};

/* The caller has set the members up to `trust`. */
void reader_jobs_init(struct reader_jobs *jobs);
bool reader_jobs_have_room(const struct reader_jobs *jobs);

/* Takes the client's socket, on which nothing has been written yet. */
void reader_job_start(struct reader_job *job, struct reader_jobs *jobs,
                      const struct reader_job_ops *ops, int client, const char *tenant,
                      const char *content_type);

/* The log has grown: those who follow it read on. */
void reader_jobs_wake(struct reader_jobs *jobs);
