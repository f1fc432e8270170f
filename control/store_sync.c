#include "control/store_sync.h"

#include <fcntl.h>
#include <unistd.h>

#include "control/waiter.h"
#include "lib/base/file.h"
#include "lib/base/log.h"

#define JOURNAL "state.db-wal"

struct sync_task {
    struct task task;
    struct store_sync *sync;
    int status;
    struct list waiters;
};

int store_sync_open(struct store_sync *sync, struct event_base *loop, struct error *error)
{
    sync->directory = open(".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    sync->journal = openat(sync->directory, JOURNAL, O_RDONLY | O_CLOEXEC);
    if (sync->journal < 0)
        return FAIL_ERRNO(error, "cannot open " JOURNAL);

    const int status = offload_init(&sync->offload, loop);
    return status < 0 ? FAIL_CAUSE(error, status, "cannot prepare a helper thread") : 0;
}

/* SQLite has written each commit to its journal, and reuses that only after a synced checkpoint. */
static void sync_journal(struct task *task)
{
    struct sync_task *own = CONTAINER_OF(task, struct sync_task, task);

    if (fdatasync(own->sync->journal) < 0 || fsync(own->sync->directory) < 0)
        own->status = errno_code();
}

static void finish(struct task *task)
{
    struct sync_task *own = CONTAINER_OF(task, struct sync_task, task);

    if (own->status < 0 && own->sync->failure == 0) {
        own->sync->failure = own->status;
        log_line("cannot get state.db onto the disk: %s", strerror(-own->status));
    }
    waiters_resume(&own->waiters);
    free(own);
}

struct list *store_sync_start(struct store_sync *sync)
{
    struct sync_task *own = malloc(sizeof(*own));

    if (!own)
        return NULL;
    *own = (struct sync_task){{.work = sync_journal, .done = finish}, .sync = sync};
    if (offload_submit(&sync->offload, &own->task) == 0)
        return &own->waiters;
    free(own);
    return NULL;
}
