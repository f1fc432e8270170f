/*
 * The reader process, which answers queries of the log. control hands it a client's socket with a
 * validated query. So guest-controlled text in records is parsed in a process that can write
 * nothing, and a slow query delays neither the API nor the log's writer.
 */
#include <openssl/crypto.h>
#include <sys/inotify.h>
#include <unistd.h>

#include "auditd/reader/query.h"
#include "auditd/reader/verification.h"
#include "lib/audit/log/segment.h"
#include "lib/base/file.h"
#include "lib/formats/json.h"
#include "lib/worker/worker.h"

struct log_reader {
    struct worker worker;
    struct reader_jobs jobs;
    struct watch changes;
};

static void on_change(void *owner, unsigned ready)
{
    struct log_reader *reader = owner;
    char events[4 * KIB];

    (void)ready;
    ignore_result(read(reader->changes.fd, events, sizeof(events)));
    reader_jobs_wake(&reader->jobs);
}

/* With no gateway running there is no auditd to report the last seq, so read it from the files. */
static uint64_t find_last_seq(int directory)
{
    CLEANUP(segment_list_free) struct segment_list segments = {0};
    CLEANUP(segment_close) struct segment_reader reader = SEGMENT_READER_NONE;
    struct slice line;

    if (segment_list_read(directory, &segments) < 0 || segments.count == 0)
        return 0;

    uint64_t seq = segments.first_seqs[segments.count - 1] - 1;
    if (segment_open(&reader, directory, seq + 1) < 0)
        return seq;
    segment_seek_near(&reader, UINT64_MAX);
    while (segment_next_line(&reader, &line) > 0)
        ignore_result(line_read_seq(line, &seq));
    return seq;
}

static void on_message(void *owner, struct peer *from, struct message *message)
{
    struct log_reader *reader = owner;

    (void)from;
    if (message->type == MESSAGE_QUERY && worker_is_read_only(&reader->worker))
        message->body.query.log_seq = find_last_seq(reader->worker.home);
    if (message->type == MESSAGE_QUERY && message->descriptors[0] >= 0)
        query_job_start(&reader->jobs, &message->body.query, fd_take(&message->descriptors[0]));
    else if (message->type == MESSAGE_VERIFY && message->descriptors[0] >= 0)
        verification_job_start(&reader->jobs, fd_take(&message->descriptors[0]));
}

static bool has_clients(void *owner)
{
    const struct log_reader *reader = owner;

    return reader_jobs_are_unfinished(&reader->jobs);
}

static int start(struct log_reader *reader, struct error *error)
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
    reader->jobs =
        (struct reader_jobs){worker->loop, worker->settings, worker->home, .trust = worker->trust};
    reader_jobs_init(&reader->jobs);
    worker->has_clients = has_clients;
    /* Both libraries read files when they initialise, so do that before the process is confined. */
    json_object_seed(0);
    OPENSSL_init_crypto(OPENSSL_INIT_LOAD_CONFIG, NULL);
    return worker_confine(worker, RIGHT_READ_HOME, error);
}

int main(void)
{
    static struct log_reader reader;
    struct error error;

    return worker_run(&reader.worker, start(&reader, &error), &error);
}
