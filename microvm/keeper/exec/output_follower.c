#include "microvm/keeper/exec/output_follower.h"

#include <inttypes.h>

#include "lib/base/base64.h"

#define PIECE_SIZE (48 * KIB)

enum {
    /* So that no proxy or client takes a quiet command for a dead connection. */
    KEEP_ALIVE_MS = 15000
};

struct follower {
    struct job_watcher watcher;
    struct job *job;
    struct following wishes;
    struct stream stream;
    struct buffer output;
    struct timer keep_alive;
    bool has_finished;
};

static void destroy(struct follower *follower)
{
    struct keeper *keeper = follower->job->keeper;

    list_remove(&follower->watcher.link);
    timer_stop(&follower->keep_alive);
    stream_close(&follower->stream);
    buffer_free(&follower->output);
    free(follower);
    jobs_lose_client(keeper);
}

static void add_piece(struct follower *follower, size_t tape)
{
    uint64_t *offsets = follower->wishes.offsets;
    char piece[PIECE_SIZE], encoded[PIECE_SIZE / 3 * 4 + 1];
    const struct slice data = {
        piece, tape_read(&follower->job->tapes[tape], &offsets[tape], piece, sizeof(piece))};

    offsets[tape] += data.size;
    if (follower->wishes.descriptor != 0)
        buffer_add(&follower->output, data);
    else if (data.size > 0 && base64_encode(data, encoded, sizeof(encoded)))
        buffer_format(&follower->output,
                      "event: %s\nid: %" PRIu64 "-%" PRIu64 "\ndata: {\"offset\":%" PRIu64
                      ",\"base64\":\"%s\"}\n\n",
                      tape == 0 ? "stdout" : "stderr", offsets[0], offsets[1],
                      offsets[tape] - data.size, encoded);
}

static void refill(struct follower *follower)
{
    const struct job *job = follower->job;
    const int descriptor = follower->wishes.descriptor;

    for (int each = 1; each <= 2; each++)
        if (descriptor == 0 || descriptor == each)
            add_piece(follower, (size_t)each - 1);
    follower->has_finished =
        buffer_size(&follower->output) == 0 && (job->slot < 0 || !follower->wishes.waits);
    if (!follower->has_finished || descriptor != 0 || job->slot >= 0)
        return;

    CLEANUP(json_release) json_t *end = exec_describe_end(&job->report);
    CLEANUP(free_pointer) char *text = json_dumps(end, JSON_COMPACT);
    buffer_format(&follower->output, "event: exit\ndata: %s\n\n", text ? text : "{}");
}

/* The other end sends nothing, so it is readable only when it has gone. */
static void pump(void *owner, unsigned ready)
{
    struct follower *follower = owner;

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
    struct follower *follower = owner;

    if (buffer_size(&follower->output) == 0)
        buffer_add_text(&follower->output, ":\n\n");
    watch_wake(&follower->stream.watch);
    timer_start(&follower->keep_alive, KEEP_ALIVE_MS);
}

void follower_start(struct job *job, const struct following *wishes, int socket)
{
    struct follower *follower = malloc(sizeof(*follower));

    INVARIANT(follower);
    *follower = (struct follower){.job = job, .wishes = *wishes, .output = BUFFER_UP_TO(MIB)};
    follower->watcher.watch = &follower->stream.watch;
    list_append(&job->watchers, &follower->watcher.link);
    job->keeper->client_count++;
    stream_open(&follower->stream, job->keeper->loop, socket, pump, follower);
    watch_wake(&follower->stream.watch);
    timer_init(&follower->keep_alive, job->keeper->loop, on_keep_alive, follower);
    if (wishes->descriptor == 0)
        timer_start(&follower->keep_alive, KEEP_ALIVE_MS);
}
