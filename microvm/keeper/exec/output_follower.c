#include "microvm/keeper/exec/output_follower.h"

#include <inttypes.h>

#include "lib/formats/base64.h"

#define CHUNK_SIZE (48 * KIB)

enum {
    /* Keeps proxies and clients from timing out while the command is silent. */
    KEEP_ALIVE_MS = 15000
};

struct output_follower {
    struct job_watcher watcher;
    struct guest_job *job;
    struct follow_options options;
    struct stream stream;
    struct buffer output;
    struct timer keep_alive;
    bool has_finished;
};

static void destroy(struct output_follower *follower)
{
    struct job_table *jobs = follower->job->table;

    list_remove(&follower->watcher.link);
    timer_stop(&follower->keep_alive);
    stream_close(&follower->stream);
    buffer_free(&follower->output);
    free(follower);
    jobs_remove_client(jobs);
}

static void add_chunk(struct output_follower *follower, size_t ring)
{
    uint64_t *offsets = follower->options.offsets;
    char chunk[CHUNK_SIZE], encoded[CHUNK_SIZE / 3 * 4 + 1];
    const struct slice data = {
        chunk, output_ring_read(&follower->job->rings[ring], &offsets[ring], chunk, sizeof(chunk))};

    offsets[ring] += data.size;
    if (follower->options.descriptor != 0)
        buffer_add(&follower->output, data);
    else if (data.size > 0 && base64_encode(data, encoded, sizeof(encoded)))
        buffer_format(&follower->output,
                      "event: %s\nid: %" PRIu64 "-%" PRIu64 "\ndata: {\"offset\":%" PRIu64
                      ",\"base64\":\"%s\"}\n\n",
                      ring == 0 ? "stdout" : "stderr", offsets[0], offsets[1],
                      offsets[ring] - data.size, encoded);
}

static void refill(struct output_follower *follower)
{
    const struct guest_job *job = follower->job;
    const int descriptor = follower->options.descriptor;

    for (int each = 1; each <= 2; each++)
        if (descriptor == 0 || descriptor == each)
            add_chunk(follower, (size_t)each - 1);
    follower->has_finished =
        buffer_size(&follower->output) == 0 && (job->slot < 0 || !follower->options.waits);
    if (!follower->has_finished || descriptor != 0 || job->slot >= 0)
        return;

    CLEANUP(json_release) json_t *end = exec_describe_end(&job->report);
    CLEANUP(free_pointer) char *text = json_dumps(end, JSON_COMPACT);
    buffer_format(&follower->output, "event: exit\ndata: %s\n\n", text ? text : "{}");
}

/* The client sends nothing, so a readable socket means that the client has gone. */
static void on_socket(void *owner, unsigned ready)
{
    struct output_follower *follower = owner;

    if (buffer_size(&follower->output) == 0 && !follower->has_finished)
        refill(follower);

    const bool had_output = buffer_size(&follower->output) > 0;
    const int status = stream_flush(&follower->stream, &follower->output);
    if ((ready & WATCH_READ) || (status < 0 && status != -EAGAIN) ||
        (status == 0 && follower->has_finished))
        destroy(follower);
    else
        stream_want(&follower->stream, WATCH_READ | (had_output ? WATCH_WRITE : 0));
}

static void on_keep_alive(void *owner)
{
    struct output_follower *follower = owner;

    if (buffer_size(&follower->output) == 0)
        buffer_add_text(&follower->output, ":\n\n");
    watch_wake(&follower->stream.watch);
    timer_start(&follower->keep_alive, KEEP_ALIVE_MS);
}

void output_follower_start(struct guest_job *job, const struct follow_options *options, int socket)
{
    struct output_follower *follower = malloc(sizeof(*follower));

    INVARIANT(follower);
    *follower =
        (struct output_follower){.job = job, .options = *options, .output = BUFFER_UP_TO(MIB)};
    follower->watcher.watch = &follower->stream.watch;
    list_append(&job->watchers, &follower->watcher.link);
    jobs_add_client(job->table);
    stream_open(&follower->stream, job->table->loop, socket, on_socket, follower);
    watch_wake(&follower->stream.watch);
    timer_init(&follower->keep_alive, job->table->loop, on_keep_alive, follower);
    if (options->descriptor == 0)
        timer_start(&follower->keep_alive, KEEP_ALIVE_MS);
}
