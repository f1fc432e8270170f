#include "lib/audit/recorder.h"

#include <errno.h>
#include <limits.h>
#include <sys/eventfd.h>

#include "lib/audit/quota.h"
#include "lib/base/clock.h"

enum {
    WINDOW_MS = 1000,
    FOLDS_MAX = 32768,        /* besides those that only count */
    FOLDS_ASSURED = 16,       /* which each sandbox may have even past that */
    TICKET_WRITTEN = INT_MAX, /* there was no place to park it, so it went out as it was */
};

struct fold {
    struct table_entry entry;
    struct allowance *allowance; /* NULL for one that only counts */
    bool is_denial;
    uint64_t repeats;
    char body[];
};

static void ring_doorbell(struct recorder *recorder)
{
    if (ring_take_wake_request(&recorder->ring))
        eventfd_write(recorder->doorbell, 1);
}

static int put(struct recorder *recorder, const struct record *record)
{
    INVARIANT(!record->body.failed);
    int status = ring_write(&recorder->ring, clock_wall_us(), buffer_slice(&record->body));
    ring_doorbell(recorder);
    return status;
}

static bool is_within_share(struct recorder *recorder, const struct record *record)
{
    const bool is_within =
        allowance_admit(&recorder->allowances, &recorder->ring, buffer_slice(&record->body));

    if (!is_within)
        timer_ensure(&recorder->window, WINDOW_MS);
    return is_within;
}

static void count_loss(struct recorder *recorder)
{
    ++*ring_losses(&recorder->ring);
    timer_ensure(&recorder->window, WINDOW_MS);
}

static bool may_contact(struct recorder *recorder, const struct record *record)
{
    return (*recorder->drops || !ring_is_blocked(&recorder->ring)) &&
           is_within_share(recorder, record);
}

static int refuse_or_drop(struct recorder *recorder)
{
    if (!*recorder->drops)
        return -ENOSPC;
    count_loss(recorder);
    return 0;
}

int recorder_write(struct recorder *recorder, const struct record *record)
{
    return may_contact(recorder, record) && put(recorder, record) == 0 ? 0
                                                                       : refuse_or_drop(recorder);
}

int recorder_write_first(struct recorder *recorder, const struct record *record, size_t last_size,
                         size_t open)
{
    if (!allowance_may_reserve(&recorder->ring, open * last_size) ||
        !may_contact(recorder, record) || ring_reserve(&recorder->ring, last_size) < 0)
        return refuse_or_drop(recorder);
    if (put(recorder, record) == 0)
        return (int)last_size;
    ring_release(&recorder->ring, last_size);
    return refuse_or_drop(recorder);
}

void recorder_write_last(struct recorder *recorder, const struct record *record, size_t reserved)
{
    if (reserved > 0)
        ring_release(&recorder->ring, reserved);
    if ((reserved == 0 && !is_within_share(recorder, record)) || put(recorder, record) < 0)
        count_loss(recorder);
}

void recorder_note(struct recorder *recorder, const struct record *record)
{
    if (put(recorder, record) < 0)
        count_loss(recorder);
}

static void write_repeats(struct recorder *recorder, struct fold *fold)
{
    struct record record;

    record.body = BUFFER_IN(record.storage);
    buffer_add(&record.body, fold->entry.key);
    record_add_number(&record, FIELD_REPEATS, fold->repeats);
    if (!is_within_share(recorder, &record) || put(recorder, &record) < 0)
        return;
    fold->repeats = 0;
    if (fold->allowance)
        fold->allowance->denials -= fold->is_denial;
}

static void end_fold(struct recorder *recorder, struct fold *fold)
{
    if (fold->allowance)
        fold->allowance->folds--;
    table_remove(&recorder->folds, &fold->entry);
    free(fold);
}

static void report_losses(struct recorder *recorder)
{
    uint64_t *losses = ring_losses(&recorder->ring);
    struct record record;

    record_begin(&record, RECORD_ALERT, NULL);
    record_add_reason(&record, REASON_RECORDS_LOST);
    record_add_number(&record, FIELD_REPEATS, *losses);
    if (*losses > 0 && !ring_is_blocked(&recorder->ring) && put(recorder, &record) == 0)
        *losses = 0;
}

/* A fold lasts while it has repeats, and its sandbox can afford the record that they take. */
static void flush_folds(struct recorder *recorder)
{
    LIST_EACH(link, &recorder->folds.by_use) {
        struct fold *fold = CONTAINER_OF(link, struct fold, entry.by_use);
        const bool is_repeated = fold->repeats > 0;
        if (is_repeated)
            write_repeats(recorder, fold);
        if (fold->repeats == 0 &&
            (!is_repeated || (fold->is_denial && fold->allowance && fold->allowance->denials <= 0)))
            end_fold(recorder, fold);
    }
    report_losses(recorder);
}

void recorder_close(struct recorder *recorder)
{
    if (!recorder->ring.header)
        return;
    flush_folds(recorder);
    LIST_EACH(link, &recorder->folds.by_use)
        *ring_losses(&recorder->ring) += CONTAINER_OF(link, struct fold, entry.by_use)->repeats;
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

    flush_folds(recorder);
    allowances_renew(&recorder->allowances, &recorder->ring);
    if (recorder->folds.count + recorder->allowances.count + *ring_losses(&recorder->ring) > 0)
        timer_start(&recorder->window, WINDOW_MS);
}

static struct fold *find_fold(struct recorder *recorder, struct slice key)
{
    struct table_entry *known = table_find(&recorder->folds, key);
    return known ? CONTAINER_OF(known, struct fold, entry) : NULL;
}

static struct fold *add_fold(struct recorder *recorder, struct slice key)
{
    struct fold *fold = calloc(1, sizeof(*fold) + key.size);

    timer_ensure(&recorder->window, WINDOW_MS);
    if (fold)
        memcpy(fold->body, key.data, key.size);
    if (fold &&
        table_add(&recorder->folds, &fold->entry, (struct slice){fold->body, key.size}) == 0)
        return fold;
    free(fold);
    return NULL;
}

static void count_throttled(struct recorder *recorder, const struct record_view *view)
{
    static const enum field kept[] = {FIELD_SANDBOX, FIELD_SANDBOX_NAME, FIELD_TENANT,
                                      FIELD_VERDICT, FIELD_REASON};
    struct record record;

    record_begin(&record, view->type, NULL);
    for (size_t i = 0; i < ARRAY_SIZE(kept); i++)
        record_add_slice(&record, kept[i], record_text(view, kept[i]));
    record_add_text(&record, FIELD_EVENT, "throttled");

    struct fold *fold = find_fold(recorder, buffer_slice(&record.body));
    if (fold || (fold = add_fold(recorder, buffer_slice(&record.body))))
        fold->repeats++;
    else
        count_loss(recorder);
}

void recorder_fold(struct recorder *recorder, const struct record *record)
{
    const struct slice body = buffer_slice(&record->body);
    const struct slice key = record->fold_size > 0 ? slice_head(body, record->fold_size) : body;
    struct fold *fold = find_fold(recorder, key);
    struct record_view view;

    if (fold) {
        fold->repeats++;
        return;
    }
    INVARIANT(record_read(body, ~0U, &view) == 0);

    struct allowance *allowance = allowance_for(&recorder->allowances, &view);
    const bool is_denial = record_number(&view, FIELD_VERDICT) != VERDICT_ALLOW;
    if (!allowance || allowance->folds >= ALLOWANCE_FOLDS ||
        (is_denial && allowance->denials <= 0) ||
        (recorder->folds.count >= FOLDS_MAX && allowance->folds >= FOLDS_ASSURED) ||
        !(fold = add_fold(recorder, key))) {
        count_throttled(recorder, &view);
        return;
    }
    fold->allowance = allowance;
    fold->is_denial = is_denial;
    fold->repeats = is_within_share(recorder, record) && put(recorder, record) == 0 ? 0 : 1;
    allowance->folds++;
    allowance->denials -= is_denial;
}

int recorder_park(struct recorder *recorder, const struct record *record, size_t open)
{
    if (may_contact(recorder, record)) {
        const int ticket =
            allowance_may_park(&recorder->ring, open)
                ? ring_park(&recorder->ring, clock_wall_us(), buffer_slice(&record->body))
                : -ENOSPC;
        if (ticket >= 0 || put(recorder, record) == 0)
            return ticket >= 0 ? ticket : TICKET_WRITTEN;
    }
    return refuse_or_drop(recorder) < 0 ? -ENOSPC : TICKET_WRITTEN;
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

int recorder_open(struct recorder *recorder, struct event_base *loop, int ring_file, int doorbell,
                  const uint32_t *drops)
{
    *recorder = (struct recorder){.doorbell = doorbell, .drops = drops};
    int status = ring_map(&recorder->ring, ring_file);
    if (status < 0)
        return status;
    timer_init(&recorder->window, loop, end_window, recorder);
    ring_recover(&recorder->ring);
    if (*ring_losses(&recorder->ring) > 0)
        timer_start(&recorder->window, 0);
    ring_doorbell(recorder);
    return 0;
}
