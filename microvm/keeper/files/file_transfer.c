#include "microvm/keeper/files/file_transfer.h"

#include <signal.h>
#include <sys/socket.h>
#include <unistd.h>

#include "lib/base/text.h"
#include "lib/base/units.h"
#include "microvm/keeper/files/tar_sanitizer.h"
#include "microvm/keeper/files/transfer_job.h"

#define UNSENT_MAX (16 * MIB)

struct courier {
    struct job_client calls;
    struct keeper *keeper;
    struct job *job; /* NULL once it has ended */
    struct stream stream;
    struct buffer output;
    bool gives_archive, takes_archive;
    uint64_t size_max, count_max;
    struct sieve sieve;
    char complaint[400]; /* the agent's */
    struct order_done_message done;
};

static struct courier *wake(struct job_client *calls)
{
    struct courier *courier = CONTAINER_OF(calls, struct courier, calls);

    watch_wake(&courier->stream.watch);
    return courier;
}

/* The signal and the end of its input have the agent remove what it had begun. */
static void give_up(struct courier *courier, int status)
{
    struct job *job = courier->job;

    courier->done.status = status;
    buffer_free(&courier->output);
    if (!job)
        return;
    if (!courier->takes_archive)
        job_tell(job, FRAME_SIGNAL, SIGTERM, 1);
    buffer_clear(&job->input);
    job->input_ends = true;
    job_pass_input(job);
}

static void count(struct courier *courier, struct slice bytes, struct buffer *out)
{
    const bool is_archive = out ? courier->gives_archive : courier->takes_archive;
    struct error *error = &courier->done.error;

    courier->done.size += bytes.size;
    if (courier->done.size > courier->size_max)
        give_up(courier,
                FAIL(error, -EFBIG, "a transfer may have up to %s (files.max_size in the config)",
                     units_format_size(courier->size_max).text));
    else if (is_archive && sieve_feed(&courier->sieve, bytes, out) < 0)
        give_up(courier, out ? FAIL(error, -EBADMSG, "the guest sent an archive that is not valid")
                             : FAIL(error, -EINVAL, "that is not a plain tar archive"));
    else if (courier->sieve.entries > courier->count_max)
        give_up(courier, FAIL(error, -EFBIG,
                              "a transfer may have up to %ju files (files.max_count in the config)",
                              (uintmax_t)courier->count_max));
    else if (out && !is_archive)
        buffer_add(out, bytes);
}

static void on_output(struct job_client *calls, int descriptor, struct slice data)
{
    struct courier *courier = wake(calls);
    const size_t used = strlen(courier->complaint);

    if (descriptor == STDERR_FILENO)
        text_copy_printable(courier->complaint + used, sizeof(courier->complaint) - used, data);
    else if (courier->done.status == 0)
        count(courier, data, &courier->output);
}

static void on_consumed(struct job_client *calls, size_t size)
{
    (void)size;
    wake(calls);
}

static void on_ended(struct job_client *calls, const struct exec_message *report)
{
    struct courier *courier = wake(calls);
    const int cause = report->status == TRANSFER_ABSENT    ? -ENOENT
                      : report->status == TRANSFER_NO_ROOM ? -ENOSPC
                      : report->status == TRANSFER_REFUSED ? -EINVAL
                      : report->reason == REASON_BUSY      ? -EBUSY
                                                           : -EIO;
    struct error *error = &courier->done.error;

    courier->job = NULL;
    if (courier->done.status < 0)
        return;
    if (report->status != 0)
        give_up(courier, FAIL(error, cause, "%s",
                              courier->complaint[0] ? courier->complaint
                              : report->detail[0]   ? report->detail
                                                    : reason_describe(report->reason)->meaning));
    else if (courier->gives_archive && sieve_finish(&courier->sieve, &courier->output) < 0)
        give_up(courier, FAIL(error, -EBADMSG, "the guest's archive is cut short"));
}

/* The other end shuts its side down at the end of the input, and closes it if that is not whole. */
static void receive(struct courier *courier, struct job *job)
{
    const ssize_t got = stream_read(&courier->stream, &job->input, FRAME_DATA_MAX);

    if (got > 0 && !courier->gives_archive)
        count(courier,
              slice_skip(buffer_slice(&job->input), buffer_size(&job->input) - (size_t)got), NULL);
    else if (got <= 0 && got != -EAGAIN && send(courier->stream.watch.fd, "", 0, MSG_NOSIGNAL) < 0)
        give_up(courier, FAIL(&courier->done.error, -EPIPE, "its client went away"));
    job->input_ends |= got <= 0 && got != -EAGAIN;
    job_pass_input(job);
}

static void finish(struct courier *courier)
{
    struct keeper *keeper = courier->keeper;

    courier->done.files =
        courier->gives_archive || courier->takes_archive ? courier->sieve.entries : 1;
    channel_send(&keeper->control, MESSAGE_ORDER_DONE, &courier->done);
    stream_close(&courier->stream);
    buffer_free(&courier->output);
    free(courier);
    jobs_lose_client(keeper);
}

static void pump(void *owner, unsigned ready)
{
    struct courier *courier = owner;
    struct job *job = courier->job;

    if (job && (ready & WATCH_READ) && !job->input_ends)
        receive(courier, job);

    const int status = stream_flush(&courier->stream, &courier->output);
    if (status < 0 && status != -EAGAIN)
        give_up(courier, FAIL(&courier->done.error, -EPIPE, "its client went away"));
    if (job && status != -EAGAIN)
        job_pay(job);
    if (!job && status != -EAGAIN)
        finish(courier);
    else
        stream_want(&courier->stream,
                    (job && !job->input_ends && buffer_size(&job->input) == 0 ? WATCH_READ : 0) |
                        (status == -EAGAIN ? WATCH_WRITE : 0));
}

void courier_start(struct keeper *keeper, uint64_t serial, const json_t *order, int socket)
{
    const json_t *request = json_object_get(order, "request");
    const struct slice kind = json_slice(json_array_get(json_object_get(request, "command"), 0));
    struct slice path = json_slice(json_array_get(json_object_get(request, "command"), 1));
    struct courier *courier = calloc(1, sizeof(*courier));

    INVARIANT(courier);
    courier->calls = (struct job_client){on_output, on_consumed, on_ended};
    courier->keeper = keeper;
    courier->output = BUFFER_UP_TO(UNSENT_MAX);
    courier->gives_archive =
        slice_is(kind, "pack") || slice_is(kind, "choose") || slice_is(kind, "collect");
    courier->takes_archive = slice_is(kind, "unpack") || slice_is(kind, "place") ||
                             slice_is(kind, "fill") || slice_is(kind, "update");
    courier->sieve.passes_all_links = slice_is(kind, "collect");
    courier->sieve.has_top = slice_is(kind, "pack");
    while (slice_strip_suffix(&path, "/.") || slice_strip_suffix(&path, "/"))
        continue;
    TEXT_COPY(courier->sieve.directory, path_last(path));
    courier->size_max = json_count(order, "size_max");
    courier->count_max = json_count(order, "count_max");
    courier->done.serial = serial;
    keeper->client_count++;
    stream_open(&courier->stream, keeper->loop, socket, pump, courier);
    stream_want(&courier->stream, WATCH_READ);
    courier->job = work_start_transfer(keeper, request, &courier->calls);
}
