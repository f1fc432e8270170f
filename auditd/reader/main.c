/*
 * The log's reader. control hands it a client's socket with a checked query, so the text that
 * guests put in records is parsed here, where nothing can be written, and a slow query holds up
 * neither the API nor the log.
 */
#include <sys/inotify.h>
#include <unistd.h>

#include "auditd/reader/scan.h"
#include "lib/base/file.h"
#include "lib/worker/worker.h"

struct reader {
    struct worker worker;
    struct scans scans;
    struct watch changes;
};

static void on_change(void *owner, unsigned ready)
{
    struct reader *reader = owner;
    char events[4 * KIB];

    (void)ready;
    ignore_result(read(reader->changes.fd, events, sizeof(events)));
    scans_wake(&reader->scans);
}

static void on_message(void *owner, struct peer *from, struct message *message)
{
    struct reader *reader = owner;

    (void)from;
    if (message->type == MESSAGE_QUERY && message->descriptors[0] >= 0)
        scan_start(&reader->scans, &message->body.query, fd_take(&message->descriptors[0]));
}

static int start(struct reader *reader, struct error *error)
{
    struct worker *worker = &reader->worker;
    int status = worker_init(worker, ROLE_READER, on_message, reader, error);
    if (status < 0)
        return status;

    int changes = inotify_init1(IN_CLOEXEC | IN_NONBLOCK);
    if (changes < 0 || fchdir(worker->home) < 0 || inotify_add_watch(changes, ".", IN_MODIFY) < 0)
        return FAIL_ERRNO(error, "cannot watch the log's directory");
    watch_init(&reader->changes, worker->loop, changes, on_change, reader);
    watch_want(&reader->changes, WATCH_READ);
    reader->scans = (struct scans){.loop = worker->loop, .directory = worker->home};
    json_object_seed(0); /* from /dev/urandom, while that is in reach */
    return worker_confine(worker, RIGHT_READ_HOME, error);
}

int main(void)
{
    static struct reader reader;
    struct error error;

    return worker_run(&reader.worker, start(&reader, &error), &error);
}
