#include "microvm/keeper/files/file_transfer.h"

#include <signal.h>
#include <sys/socket.h>
#include <unistd.h>

#include "lib/base/text.h"
#include "lib/formats/units.h"
#include "microvm/keeper/files/tar_sanitizer.h"
#include "microvm/keeper/files/transfer_job.h"
#include "microvm/protocol/transfer.h"

#define UNSENT_MAX (16 * MIB)

struct file_transfer {
    struct job_client client;
    struct job_table *jobs;
    struct guest_job *job; /* NULL once the job has ended */
    struct stream stream;
    struct buffer output;
    bool sends_archive, receives_archive;
    uint64_t size_max, count_max;
    struct tar_sanitizer sanitizer;
    char error_text[400]; /* the agent's stderr */
    struct keeper_reply_message done;
};

static struct file_transfer *wake(struct job_client *client)
{
    struct file_transfer *transfer = CONTAINER_OF(client, struct file_transfer, client);

    watch_wake(&transfer->stream.watch);
    return transfer;
}

/* SIGTERM, or an archive that is cut short, makes the agent remove its unfinished files. */
static void abort_transfer(struct file_transfer *transfer, int status)
{
    struct guest_job *job = transfer->job;

    transfer->done.status = status;
    buffer_free(&transfer->output);
    if (!job)
        return;
    if (!transfer->receives_archive)
        job_send_frame(job, FRAME_SIGNAL, SIGTERM, 1);
    buffer_clear(&job->input);
    job->input_is_complete = true;
    job_send_input(job);
}

/*
 * Checks `bytes` against the limits. For a download, appends them to `out`. For an upload, `out` is
 * NULL.
 */
static void account_bytes(struct file_transfer *transfer, struct slice bytes, struct buffer *out)
{
    const bool is_archive = out ? transfer->sends_archive : transfer->receives_archive;
    struct error *error = &transfer->done.error;

    transfer->done.size += bytes.size;
    if (transfer->done.size > transfer->size_max)
        abort_transfer(transfer, FAIL(error, -EFBIG,
                                      "a transfer may have up to %s (files.max_size in the config)",
                                      units_format_size(transfer->size_max).text));
    else if (is_archive && tar_sanitizer_feed(&transfer->sanitizer, bytes, out) < 0)
        abort_transfer(transfer,
                       out ? FAIL(error, -EBADMSG, "the guest sent an archive that is not valid")
                           : FAIL(error, -EINVAL, "that is not a plain tar archive"));
    else if (transfer->sanitizer.entries > transfer->count_max)
        abort_transfer(transfer,
                       FAIL(error, -EFBIG,
                            "a transfer may have up to %ju files (files.max_count in the config)",
                            (uintmax_t)transfer->count_max));
    else if (out && !is_archive)
        buffer_add(out, bytes);
}

static void on_output(struct job_client *client, int descriptor, struct slice data)
{
    struct file_transfer *transfer = wake(client);
    const size_t used = strlen(transfer->error_text);

    if (descriptor == STDERR_FILENO)
        text_copy_printable(transfer->error_text + used, sizeof(transfer->error_text) - used, data);
    else if (transfer->done.status == 0)
        account_bytes(transfer, data, &transfer->output);
}

static void on_consumed(struct job_client *client, size_t size)
{
    (void)size;
    wake(client);
}

static int error_code_of(const struct exec_message *report)
{
    switch (report->status) {
    case TRANSFER_NOT_FOUND:
        return -ENOENT;
    case TRANSFER_NO_SPACE:
        return -ENOSPC;
    case TRANSFER_REFUSED:
        return -EINVAL;
    default:
        /*
         * With no status, the guest refused the job or ended during it. A caller that sees -EBUSY
         * can try again once the sandbox has stopped, when its disk can be read.
         */
        return report->status < 0 || report->reason == REASON_BUSY ? -EBUSY : -EIO;
    }
}

static void on_ended(struct job_client *client, const struct exec_message *report)
{
    struct file_transfer *transfer = wake(client);
    struct error *error = &transfer->done.error;

    transfer->job = NULL;
    if (transfer->done.status < 0)
        return;
    if (report->status != 0)
        abort_transfer(transfer, FAIL(error, error_code_of(report), "%s",
                                      transfer_job_explain(report, transfer->error_text)));
    else if (transfer->sends_archive &&
             tar_sanitizer_finish(&transfer->sanitizer, &transfer->output) < 0)
        abort_transfer(transfer, FAIL(error, -EBADMSG, "the guest's archive is cut short"));
}

/*
 * The peer marks the end of a complete upload with shutdown(), and of a broken one with close(). An
 * empty send() tells the two apart.
 */
static void receive(struct file_transfer *transfer, struct guest_job *job)
{
    const ssize_t got = stream_read(&transfer->stream, &job->input, FRAME_DATA_MAX);

    if (got > 0 && !transfer->sends_archive)
        account_bytes(transfer,
                      slice_skip(buffer_slice(&job->input), buffer_size(&job->input) - (size_t)got),
                      NULL);
    else if (got <= 0 && got != -EAGAIN && send(transfer->stream.watch.fd, "", 0, MSG_NOSIGNAL) < 0)
        abort_transfer(transfer, FAIL(&transfer->done.error, -EPIPE, "its client went away"));
    job->input_is_complete |= got <= 0 && got != -EAGAIN;
    job_send_input(job);
}

static void finish(struct file_transfer *transfer)
{
    struct job_table *jobs = transfer->jobs;

    transfer->done.files =
        transfer->sends_archive || transfer->receives_archive ? transfer->sanitizer.entries : 1;
    channel_send(jobs->control, MESSAGE_KEEPER_REPLY, &transfer->done);
    stream_close(&transfer->stream);
    buffer_free(&transfer->output);
    free(transfer);
    jobs_remove_client(jobs);
}

static void on_socket(void *owner, unsigned ready)
{
    struct file_transfer *transfer = owner;
    struct guest_job *job = transfer->job;

    if (job && (ready & WATCH_READ) && !job->input_is_complete)
        receive(transfer, job);

    const int status = stream_flush(&transfer->stream, &transfer->output);
    if (status < 0 && status != -EAGAIN)
        abort_transfer(transfer, FAIL(&transfer->done.error, -EPIPE, "its client went away"));
    if (job && status != -EAGAIN)
        job_return_credit(job);
    if (!job && status != -EAGAIN)
        finish(transfer);
    else
        stream_want(
            &transfer->stream,
            (job && !job->input_is_complete && buffer_size(&job->input) == 0 ? WATCH_READ : 0) |
                (status == -EAGAIN ? WATCH_WRITE : 0));
}

void file_transfer_start(struct job_table *jobs, uint64_t serial, const json_t *body, int socket)
{
    const json_t *request = json_object_get(body, "request");
    const unsigned traits = transfer_job_traits(request);
    struct slice path = json_slice(json_array_get(json_object_get(request, "command"), 1));
    struct file_transfer *transfer = calloc(1, sizeof(*transfer));

    INVARIANT(transfer);
    transfer->client = (struct job_client){on_output, on_consumed, on_ended};
    transfer->jobs = jobs;
    transfer->output = BUFFER_UP_TO(UNSENT_MAX);
    transfer->sends_archive = traits & TRANSFER_SENDS_ARCHIVE;
    transfer->receives_archive = traits & TRANSFER_RECEIVES_ARCHIVE;
    transfer->sanitizer.passes_all_links = traits & TRANSFER_KEEPS_ALL_LINKS;
    transfer->sanitizer.has_top = traits & TRANSFER_HAS_TOP_ENTRY;
    while (slice_strip_suffix(&path, "/.") || slice_strip_suffix(&path, "/"))
        continue;
    TEXT_COPY(transfer->sanitizer.directory, path_last(path));
    transfer->size_max = json_count(body, "size_max");
    transfer->count_max = json_count(body, "count_max");
    transfer->done.serial = serial;
    jobs_add_client(jobs);
    stream_open(&transfer->stream, jobs->loop, socket, on_socket, transfer);
    stream_want(&transfer->stream, WATCH_READ);
    transfer->job = transfer_job_start(jobs, request, &transfer->client);
}
