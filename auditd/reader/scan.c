#include "auditd/reader/scan.h"

#include <inttypes.h>
#include <sys/stat.h>

#include "auditd/reader/inventory.h"
#include "lib/audit/segment.h"
#include "lib/base/file.h"
#include "lib/base/text.h"
#include "lib/http/body.h"
#include "lib/net/stream.h"

#define STEP_OUTPUT (128 * KIB)
#define OUTPUT_MAX (STEP_OUTPUT + 2 * (size_t)LOG_LINE_MAX)
#define INVENTORY_MAX (256 * MIB)

enum {
    SCANS_MAX = 4096,
    STEP_LINES = 2000, /* between two turns of the loop */
    STALL_MS = 600000, /* that a client may take to read on */
};

struct scan {
    struct list link;
    struct scans *scans;
    struct stream client;
    struct timer stall;
    struct filter filter;
    struct inventory inventory;
    struct segment_name segment; /* empty before the first */
    struct segment_reader reader;
    struct buffer output;
    bool caught_up, finished;
};

static void destroy(void *owner)
{
    struct scan *scan = owner;

    list_remove(&scan->link);
    scan->scans->count--;
    stream_close(&scan->client);
    timer_stop(&scan->stall);
    filter_free(&scan->filter);
    inventory_free(&scan->inventory);
    segment_close(&scan->reader);
    buffer_free(&scan->output);
    free(scan);
}

/* A file's time is coarser than a record's. Labels are learnt from records of any age. */
static bool ends_too_early(const struct scan *scan, const char *segment)
{
    struct stat facts;

    return !filter_has_labels(&scan->filter) &&
           fstatat(scan->scans->directory, segment, &facts, 0) == 0 &&
           (uint64_t)facts.st_mtime + 2 < scan->filter.query.since_us / 1000000;
}

/* Returns 1 with the name of the segment to read next, or 0 if there is none yet. */
static int find_next_segment(const struct scan *scan, struct segment_name *next)
{
    CLEANUP(listing_free) struct listing names = {0};
    uint64_t wanted = filter_has_labels(&scan->filter) ? 1 : scan->filter.query.after_seq + 1,
             first;
    int found = 0, status = directory_list(scan->scans->directory, SEGMENT_SUFFIX, &names);

    for (size_t i = 0; status == 0 && i < names.count; i++) {
        if (strcmp(names.names[i], scan->segment.text) <= 0 ||
            segment_first_seq(names.names[i], &first) < 0)
            continue;
        if (found && first > wanted && !ends_too_early(scan, next->text))
            break;
        found = TEXT_COPY(next->text, slice_of(names.names[i]));
    }
    return status < 0 ? status : found;
}

/* Returns 1 with a line, or 0 at the end of the log. */
static int next_line(struct scan *scan, struct slice *line)
{
    for (;;) {
        struct segment_name next;
        int status = scan->reader.fd < 0 ? 0 : segment_next_line(&scan->reader, line);
        if (status != 0)
            return status;
        status = find_next_segment(scan, &next);
        if (status <= 0)
            return status;
        /* This one may have been finished between that read and the listing. */
        status = scan->reader.fd < 0 ? 0 : segment_next_line(&scan->reader, line);
        if (status != 0)
            return status;

        segment_close(&scan->reader);
        scan->segment = next;
        status = segment_open(&scan->reader, scan->scans->directory, next.text);
        if (status < 0)
            return status;
    }
}

static int read_on(struct scan *scan)
{
    CLEANUP(buffer_free) struct buffer chunk = BUFFER_UP_TO(scan->output.limit - KIB);
    const struct query_message *query = &scan->filter.query;
    struct slice line;
    uint64_t seq;
    int status = 1;

    for (unsigned lines = 0; lines < STEP_LINES && buffer_size(&chunk) < STEP_OUTPUT; lines++) {
        status = next_line(scan, &line);
        if (status <= 0)
            break;
        if (log_line_seq(line, &seq) < 0 || !filter_accepts(&scan->filter, line, seq))
            continue;
        if (query->form >= FORM_INVENTORY) {
            inventory_add(&scan->inventory, line);
            continue;
        }
        if (query->form == FORM_EVENTS)
            buffer_format(&chunk, "id: %" PRIu64 "\ndata: ", seq);
        buffer_add(&chunk, line);
        buffer_add_text(&chunk, query->form == FORM_EVENTS ? "\n\n" : "\n");
    }
    if (status == 0 && query->form >= FORM_INVENTORY)
        inventory_write(&scan->inventory, query->sandbox, query->form == FORM_SBOM, &chunk);
    http_write_chunk(buffer_slice(&chunk), &scan->output);
    scan->caught_up = status == 0;
    scan->finished = scan->caught_up && !query->follow;
    if (scan->finished)
        http_write_last_chunk(NULL, &scan->output);
    return chunk.failed ? -ENOMEM : MIN(status, 0);
}

static bool client_has_left(struct scan *scan)
{
    char storage[512];
    struct buffer ignored = BUFFER_IN(storage);
    ssize_t got = stream_read(&scan->client, &ignored, sizeof(storage));

    return got <= 0 && got != -EAGAIN;
}

/* A failure closes the stream with no last chunk, which tells the client that it is not whole. */
static void on_ready(void *owner, unsigned ready)
{
    struct scan *scan = owner;
    int status = (ready & WATCH_READ) && client_has_left(scan) ? -EPIPE : 0;

    if (status == 0 && buffer_size(&scan->output) == 0 && !scan->finished)
        status = read_on(scan);
    if (status == 0)
        status = stream_flush(&scan->client, &scan->output);
    if (status == 0 ? scan->finished : status != -EAGAIN) {
        destroy(scan);
    } else if (status == 0 && scan->caught_up) {
        buffer_free(&scan->output);
        timer_stop(&scan->stall);
        stream_want(&scan->client, WATCH_READ);
    } else {
        timer_start(&scan->stall, STALL_MS);
        stream_want(&scan->client, WATCH_WRITE);
    }
}

void scan_start(struct scans *scans, const struct query_message *query, int client)
{
    static const char *const types[] = {"application/jsonl", "text/event-stream",
                                        "application/json", "application/vnd.cyclonedx+json"};
    struct http_head head = {.status = 200, .phrase = SLICE("OK"), .chunked = true};
    struct scan *scan = scans->count < SCANS_MAX ? calloc(1, sizeof(*scan)) : NULL;

    if (!scan) {
        fd_close(&client);
        return;
    }
    scan->scans = scans;
    scan->filter.query = *query;
    scan->reader.fd = -1;
    scan->output = BUFFER_UP_TO((query->form >= FORM_INVENTORY ? INVENTORY_MAX : OUTPUT_MAX) + KIB);
    list_append(&scans->all, &scan->link);
    scans->count++;
    timer_init(&scan->stall, scans->loop, destroy, scan);
    stream_open(&scan->client, scans->loop, client, on_ready, scan);
    stream_want(&scan->client, WATCH_WRITE);

    http_field_add(&head.fields, "Content-Type", slice_of(types[query->form % ARRAY_SIZE(types)]));
    http_write_response(&head, &scan->output);
}

void scans_wake(struct scans *scans)
{
    LIST_EACH(link, &scans->all) {
        struct scan *scan = CONTAINER_OF(link, struct scan, link);
        if (scan->caught_up && !scan->finished) {
            scan->caught_up = false;
            watch_wake(&scan->client.watch);
        }
    }
}
