#include "lib/event/offload.h"

#include <sys/eventfd.h>

#include "lib/base/error.h"

static void *run_tasks(void *argument)
{
    struct offload *offload = argument;

    pthread_mutex_lock(&offload->lock);
    for (;;) {
        struct list *link = list_pop(&offload->queued);
        if (!link) {
            pthread_cond_wait(&offload->queued_signal, &offload->lock);
            continue;
        }
        pthread_mutex_unlock(&offload->lock);
        struct offload_task *task = CONTAINER_OF(link, struct offload_task, link);
        task->work(task);
        pthread_mutex_lock(&offload->lock);
        list_append(&offload->finished, link);
        eventfd_write(offload->finished_event.fd, 1);
    }
    return NULL;
}

static void deliver_finished(void *owner, unsigned ready)
{
    struct offload *offload = owner;
    eventfd_t count;

    (void)ready;
    eventfd_read(offload->finished_event.fd, &count);
    for (;;) {
        pthread_mutex_lock(&offload->lock);
        struct list *link = list_pop(&offload->finished);
        pthread_mutex_unlock(&offload->lock);
        if (!link)
            return;
        struct offload_task *task = CONTAINER_OF(link, struct offload_task, link);
        task->done(task);
    }
}

int offload_init(struct offload *offload, struct event_base *loop)
{
    int event_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (event_fd < 0)
        return errno_code();

    *offload = (struct offload){
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .queued_signal = PTHREAD_COND_INITIALIZER,
    };
    watch_init(&offload->finished_event, loop, event_fd, deliver_finished, offload);
    watch_want(&offload->finished_event, WATCH_READ);
    return 0;
}

int offload_submit(struct offload *offload, struct offload_task *task)
{
    if (!offload->started) {
        pthread_t thread;
        int failure = pthread_create(&thread, NULL, run_tasks, offload);
        if (failure)
            return -failure;
        pthread_detach(thread);
        offload->started = true;
    }
    pthread_mutex_lock(&offload->lock);
    list_append(&offload->queued, &task->link);
    pthread_cond_signal(&offload->queued_signal);
    pthread_mutex_unlock(&offload->lock);
    return 0;
}
