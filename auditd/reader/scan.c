#include "auditd/reader/scan.h"

#include <poll.h>

#include "lib/http/body.h"

#define STEP_OUTPUT_MAX (256 * MIB)

enum {
    SCANS_MAX = 4096,
    STALL_MS = 600000, /* that a client may take to read on */
};

static void destroy(void *owner)
{
    struct scan *scan = owner;

    list_remove(&scan->link);
    scan->scans->count--;
    stream_close(&scan->client);
    timer_stop(&scan->stall);
    buffer_free(&scan->output);
    scan->calls->release(scan);
}

static int take_step(struct scan *scan)
{
    CLEANUP(buffer_free) struct buffer chunk = BUFFER_UP_TO(STEP_OUTPUT_MAX);
    const int progress = scan->calls->step(scan, &chunk);

    if (progress < 0 || chunk.failed)
        return progress < 0 ? progress : -ENOMEM;
    scan->progress = (enum scan_progress)progress;
    http_write_chunk(buffer_slice(&chunk), &scan->output);
    if (progress == SCAN_DONE)
        http_write_last_chunk(NULL, &scan->output);
    return scan->output.failed ? -ENOMEM : 0;
}

/* Work that has nothing to send would not find out by writing. */
static bool client_has_left(struct scan *scan, unsigned ready)
{
    char storage[512];
    struct buffer ignored = BUFFER_IN(storage);
    const ssize_t got =
        ready & WATCH_READ ? stream_read(&scan->client, &ignored, sizeof(storage)) : -EAGAIN;

    return (got <= 0 && got != -EAGAIN) ||
           poll(&(struct pollfd){.fd = scan->client.watch.fd}, 1, 0) > 0;
}

static void on_ready(void *owner, unsigned ready)
{
    struct scan *scan = owner;
    int status = client_has_left(scan, ready) ? -EPIPE : 0;

    if (status == 0 && buffer_size(&scan->output) == 0 && scan->progress != SCAN_DONE)
        status = take_step(scan);
    if (status == 0)
        status = stream_flush(&scan->client, &scan->output);
    if (status == 0 ? scan->progress == SCAN_DONE : status != -EAGAIN) {
        destroy(scan);
    } else if (status == 0 && scan->progress == SCAN_CAUGHT_UP) {
        buffer_free(&scan->output);
        timer_stop(&scan->stall);
        stream_want(&scan->client, WATCH_READ);
    } else {
        timer_start(&scan->stall, STALL_MS);
        stream_want(&scan->client, WATCH_WRITE);
    }
}

bool scans_have_room(const struct scans *scans)
{
    return scans->count < SCANS_MAX;
}

void scan_start(struct scan *scan, struct scans *scans, const struct scan_calls *calls, int client,
                const char *content_type)
{
    struct http_head head = {.status = 200, .phrase = SLICE("OK"), .chunked = true};

    *scan = (struct scan){
        .scans = scans,
        .calls = calls,
        .output = BUFFER_UP_TO(STEP_OUTPUT_MAX + KIB),
        .progress = SCAN_GOES_ON,
    };
    list_append(&scans->all, &scan->link);
    scans->count++;
    timer_init(&scan->stall, scans->loop, destroy, scan);
    stream_open(&scan->client, scans->loop, client, on_ready, scan);
    stream_want(&scan->client, WATCH_WRITE);

    http_field_add(&head.fields, "Content-Type", slice_of(content_type));
    http_field_add(&head.fields, "X-Content-Type-Options", SLICE("nosniff"));
    http_field_add(&head.fields, "Cache-Control", SLICE("no-store"));
    http_write_response(&head, &scan->output);
}

void scans_wake(struct scans *scans)
{
    LIST_EACH(link, &scans->all) {
        struct scan *scan = CONTAINER_OF(link, struct scan, link);
        if (scan->progress == SCAN_CAUGHT_UP) {
            scan->progress = SCAN_GOES_ON;
            watch_wake(&scan->client.watch);
        }
    }
}
