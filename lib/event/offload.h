/*
 * Slow work (compiling, decompressing, fsync) runs on one helper thread, in order, so that the
 * loop never blocks. The thread starts on first use, and so inherits the process's confinement.
 */
#pragma once

#include <pthread.h>

#include "lib/base/list.h"
#include "lib/event/loop.h"

struct offload_task {
    struct list link;
    void (*work)(
        struct offload_task *task); /* runs on the thread: may touch only the task's data */
    void (*done)(struct offload_task *task); /* runs on the loop afterwards */
};

struct offload {
    struct watch finished_event;
    pthread_mutex_t lock;
    pthread_cond_t queued_signal;
    struct list queued, finished;
    bool started;
};

MUST_CHECK int offload_init(struct offload *offload, struct event_base *loop);

/* The task must live until its `done` is called. */
MUST_CHECK int offload_submit(struct offload *offload, struct offload_task *task);
