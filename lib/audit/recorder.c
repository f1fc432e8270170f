#include "lib/audit/recorder.h"

#include <errno.h>
#include <limits.h>
#include <sys/eventfd.h>

#include "lib/base/clock.h"

enum {
    FOLD_WINDOW_MS = 1000,
    FOLDS_MAX = 4096,
    TICKET_WRITTEN = INT_MAX, /* there was no place to park it, so it went out as it was */
};

struct fold {
    struct table_entry entry;
    uint64_t repeats;
    char body[];
};

static void ring_doorbell(struct recorder *recorder)
{
    if (ring_take_wake_request(&recorder->ring))
        eventfd_write(recorder->doorbell, 1);
}

int recorder_write(struct recorder *recorder, const struct record *record)
{
    INVARIANT(!record->body.failed);
    int status = ring_write(&recorder->ring, clock_wall_us(), buffer_slice(&record->body));
    ring_doorbell(recorder);
    return status;
}

void recorder_note(struct recorder *recorder, const struct record *record)
{
    ignore_result(recorder_write(recorder, record));
}

static void write_repeats(struct recorder *recorder, struct fold *fold)
{
    struct record record;

    record.body = BUFFER_IN(record.storage);
    buffer_add(&record.body, fold->entry.key);
    record_add_number(&record, FIELD_REPEATS, fold->repeats);
    if (recorder_write(recorder, &record) == 0)
        fold->repeats = 0;
}

void recorder_flush_folds(struct recorder *recorder)
{
    LIST_EACH(link, &recorder->folds.by_use) {
        struct fold *fold = CONTAINER_OF(link, struct fold, entry.by_use);
        if (fold->repeats > 0) {
            write_repeats(recorder, fold);
        } else {
            table_remove(&recorder->folds, &fold->entry);
            free(fold);
        }
    }
}

void recorder_flush_folds_of(struct recorder *recorder, const struct identity *identity)
{
    LIST_EACH(link, &recorder->folds.by_use) {
        struct fold *fold = CONTAINER_OF(link, struct fold, entry.by_use);
        if (fold->repeats > 0 && slice_contains(fold->entry.key, identity->id))
            write_repeats(recorder, fold);
    }
}

static void end_window(void *owner)
{
    struct recorder *recorder = owner;

    recorder_flush_folds(recorder);
    if (recorder->folds.count > 0)
        timer_start(&recorder->fold_timer, FOLD_WINDOW_MS);
}

void recorder_fold(struct recorder *recorder, const struct record *record)
{
    struct slice key = buffer_slice(&record->body);

    if (record->fold_size > 0)
        key = slice_head(key, record->fold_size);

    struct table_entry *known = table_find(&recorder->folds, key);
    if (known) {
        CONTAINER_OF(known, struct fold, entry)->repeats++;
        return;
    }

    bool written = recorder_write(recorder, record) == 0;
    struct fold *fold = recorder->folds.count < FOLDS_MAX ? malloc(sizeof(*fold) + key.size) : NULL;
    if (!fold)
        return;
    memcpy(fold->body, key.data, key.size);
    fold->repeats = written ? 0 : 1;
    if (table_add(&recorder->folds, &fold->entry, (struct slice){fold->body, key.size}) < 0)
        free(fold);
    timer_ensure(&recorder->fold_timer, FOLD_WINDOW_MS);
}

int recorder_park(struct recorder *recorder, const struct record *record)
{
    int ticket = ring_park(&recorder->ring, clock_wall_us(), buffer_slice(&record->body));
    if (ticket >= 0)
        return ticket;
    return recorder_write(recorder, record) == 0 ? TICKET_WRITTEN : -ENOSPC;
}

void recorder_complete(struct recorder *recorder, int ticket, const struct http_outcome *outcome)
{
    struct record addition;

    if (ticket == TICKET_WRITTEN)
        return;
    addition.body = BUFFER_IN(addition.storage);
    if (outcome->status != 0)
        record_add_number(&addition, FIELD_STATUS, outcome->status);
    record_add_reason(&addition, outcome->reason);
    record_add_number(&addition, FIELD_BYTES_UP, outcome->bytes_up);
    record_add_number(&addition, FIELD_BYTES_DOWN, outcome->bytes_down);
    ring_unpark(&recorder->ring, ticket, buffer_slice(&addition.body));
    ring_doorbell(recorder);
}

int recorder_open(struct recorder *recorder, struct event_base *loop, int ring_file, int doorbell)
{
    *recorder = (struct recorder){.doorbell = doorbell};
    int status = ring_map(&recorder->ring, ring_file);
    if (status < 0)
        return status;
    timer_init(&recorder->fold_timer, loop, end_window, recorder);
    ring_recover(&recorder->ring);
    ring_doorbell(recorder);
    return 0;
}
