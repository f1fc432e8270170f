#include "control/db/sync.h"

#include <fcntl.h>
#include <unistd.h>

#include "control/base/waiter.h"
#include "lib/base/file.h"
#include "lib/base/log.h"
#include "lib/storage/database.h"

struct db_sync_task {
    struct offload_task task;
    struct db_sync *sync;
    int status;
    struct list waiters;
};

int db_sync_open(struct db_sync *sync, struct database *database, struct event_base *loop,
                 struct error *error)
{
    sync->database = database;
    sync->directory = directory_open(AT_FDCWD, ".");
    /* After a failed sync, journal pages may look written although they are only in memory. */
    database_empty_journal(database);

    const int status = sync->directory < 0 ? sync->directory : offload_init(&sync->offload, loop);
    return status < 0 ? FAIL_CAUSE(error, status, "cannot prepare a helper thread") : 0;
}

static void sync_journal(struct offload_task *task)
{
    struct db_sync_task *job = CONTAINER_OF(task, struct db_sync_task, task);

    job->status = database_sync_journal(job->sync->database);
    if (job->status == 0 && fsync(job->sync->directory) < 0)
        job->status = errno_code();
}

static void finish_sync(struct offload_task *task)
{
    struct db_sync_task *job = CONTAINER_OF(task, struct db_sync_task, task);

    if (job->status < 0 && job->sync->failure == 0) {
        job->sync->failure = job->status;
        log_line("cannot get state.db onto the disk: %s", strerror(-job->status));
    }
    waiters_resume(&job->waiters, &job->sync->failure);
    free(job);
}

struct list *db_sync_start(struct db_sync *sync)
{
    struct db_sync_task *job = malloc(sizeof(*job));

    if (!job)
        return NULL;
    *job = (struct db_sync_task){{.work = sync_journal, .done = finish_sync}, .sync = sync};
    if (offload_submit(&sync->offload, &job->task) == 0)
        return &job->waiters;
    free(job);
    return NULL;
}
