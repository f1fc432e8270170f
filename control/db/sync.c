#include "control/db/sync.h"

#include <fcntl.h>
#include <unistd.h>

#include "control/base/waiter.h"
#include "lib/base/file.h"
#include "lib/base/log.h"

struct db_sync_task {
    struct task task;
    struct store_sync *sync;
    int status;
    struct list waiters;
};

int store_sync_open(struct store_sync *sync, struct database *database, struct event_base *loop,
                    struct error *error)
{
    sync->database = database;
    sync->directory = directory_open(AT_FDCWD, ".");
    /* After a failed sync, the journal has pages that are only in memory and look written. */
    database_empty_journal(database);

    const int status = sync->directory < 0 ? sync->directory : offload_init(&sync->offload, loop);
    return status < 0 ? FAIL_CAUSE(error, status, "cannot prepare a helper thread") : 0;
}

static void sync_journal(struct task *task)
{
    struct db_sync_task *own = CONTAINER_OF(task, struct db_sync_task, task);

    own->status = database_sync_journal(own->sync->database);
    if (own->status == 0 && fsync(own->sync->directory) < 0)
        own->status = errno_code();
}

static void finish(struct task *task)
{
    struct db_sync_task *own = CONTAINER_OF(task, struct db_sync_task, task);

    if (own->status < 0 && own->sync->failure == 0) {
        own->sync->failure = own->status;
        log_line("cannot get state.db onto the disk: %s", strerror(-own->status));
    }
    waiters_resume(&own->waiters);
    free(own);
}

struct list *store_sync_start(struct store_sync *sync)
{
    struct db_sync_task *own = malloc(sizeof(*own));

    if (!own)
        return NULL;
    *own = (struct db_sync_task){{.work = sync_journal, .done = finish}, .sync = sync};
    if (offload_submit(&sync->offload, &own->task) == 0)
        return &own->waiters;
    free(own);
    return NULL;
}
