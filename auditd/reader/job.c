#include "auditd/reader/job.h"

#include <poll.h>

#include "lib/base/clock.h"
#include "lib/base/hash.h"
#include "lib/http/body.h"

#define STEP_OUTPUT_MAX (256 * MIB)

enum {
    SCANS_MAX = 4096,
    WORK_MS = 20,      /* between two turns of the loop, and then the last step */
    STALL_MS = 600000, /* that a client may take to read on */
};

static void destroy(void *owner)
{
    struct scan *scan = owner;

    list_remove(&scan->link);
    list_remove(&scan->waiting);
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

static void await_step(struct scan *scan)
{
    list_remove(&scan->waiting);
    list_append(scan->lane, &scan->waiting);
    timer_ensure(&scan->scans->work, 0);
}

static void on_ready(void *owner, unsigned ready)
{
    struct scan *scan = owner;
    const int status =
        client_has_left(scan, ready) ? -EPIPE : stream_flush(&scan->client, &scan->output);

    if (status == 0 ? scan->progress == SCAN_DONE : status != -EAGAIN) {
        destroy(scan);
    } else if (status < 0) {
        timer_start(&scan->stall, STALL_MS);
        stream_want(&scan->client, WATCH_WRITE);
    } else if (scan->progress == SCAN_CAUGHT_UP) {
        buffer_free(&scan->output);
        timer_stop(&scan->stall);
        stream_want(&scan->client, WATCH_READ);
    } else {
        timer_stop(&scan->stall);
        stream_want(&scan->client, 0);
        await_step(scan);
    }
}

static struct scan *next_in_turn(struct scans *scans)
{
    for (size_t i = 0; i < SCAN_LANES; i++) {
        struct list *link = list_pop(&scans->lanes[scans->turn++ % SCAN_LANES]);
        if (link)
            return CONTAINER_OF(link, struct scan, waiting);
    }
    return NULL;
}

static void work(void *owner)
{
    struct scans *scans = owner;
    const uint64_t deadline_ms = clock_now_ms() + WORK_MS;

    for (struct scan *scan; (scan = next_in_turn(scans));) {
        if (take_step(scan) < 0)
            destroy(scan);
        else
            on_ready(scan, 0);
        if (clock_now_ms() >= deadline_ms) {
            timer_ensure(&scans->work, 0);
            return;
        }
    }
}

void scans_start(struct scans *scans)
{
    timer_init(&scans->work, scans->loop, work, scans);
}

bool scans_have_room(const struct scans *scans)
{
    return scans->count < SCANS_MAX;
}

void scan_start(struct scan *scan, struct scans *scans, const struct scan_calls *calls, int client,
                const char *tenant, const char *content_type)
{
    struct http_head head = {.status = 200, .phrase = SLICE("OK"), .chunked = true};

    *scan = (struct scan){
        .lane = &scans->lanes[hash_bytes(slice_of(tenant), 0) % SCAN_LANES],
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
