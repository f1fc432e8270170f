#include "lib/audit/recorder.h"

#include <errno.h>
#include <limits.h>
#include <sys/eventfd.h>

#include "lib/audit/quota.h"
#include "lib/base/clock.h"

enum {
    WINDOW_MS = 1000,
    GROUPS_MAX = 32768,       /* not counting the groups of throttled records */
    GROUPS_GUARANTEED = 16,   /* each sandbox may have this many even above GROUPS_MAX */
    TICKET_WRITTEN = INT_MAX, /* no slot was free, so the record was written at once */
};

/* Identical records that are being counted instead of written. The table's key is `body`. */
struct coalesce_group {
    struct table_entry entry;
    struct record_quota *quota; /* NULL for a group of throttled records */
    bool is_denial;
    uint64_t repeats;
    char body[];
};

static void ring_doorbell(struct recorder *recorder)
{
    if (ring_take_wake_request(&recorder->ring))
        eventfd_write(recorder->doorbell, 1);
}

static int write_and_wake(struct recorder *recorder, const struct record *record)
{
    INVARIANT(!record->body.failed);
    int status = ring_write(&recorder->ring, clock_wall_us(), buffer_slice(&record->body));
    ring_doorbell(recorder);
    return status;
}

static bool admit_to_quota(struct recorder *recorder, const struct record *record)
{
    const bool is_admitted =
        record_quota_admit(&recorder->quotas, &recorder->ring, buffer_slice(&record->body));

    if (!is_admitted)
        timer_ensure(&recorder->window, WINDOW_MS);
    return is_admitted;
}

static void count_loss(struct recorder *recorder)
{
    ++*ring_losses(&recorder->ring);
    timer_ensure(&recorder->window, WINDOW_MS);
}

/* For a record that must be stored before the traffic that it describes may leave. */
static bool admit_gating_record(struct recorder *recorder, const struct record *record)
{
    return (*recorder->drops_when_full || !ring_is_blocked(&recorder->ring)) &&
           admit_to_quota(recorder, record);
}

static int refuse_or_drop(struct recorder *recorder)
{
    if (!*recorder->drops_when_full)
        return -ENOSPC;
    count_loss(recorder);
    return 0;
}

int recorder_write(struct recorder *recorder, const struct record *record)
{
    if (!admit_gating_record(recorder, record) || write_and_wake(recorder, record) < 0)
        return refuse_or_drop(recorder);
    return 0;
}

int recorder_write_first(struct recorder *recorder, const struct record *record, size_t last_size,
                         size_t open_count)
{
    if (!record_quota_may_reserve(&recorder->ring, open_count * last_size) ||
        !admit_gating_record(recorder, record) || ring_reserve(&recorder->ring, last_size) < 0)
        return refuse_or_drop(recorder);
    if (write_and_wake(recorder, record) == 0)
        return (int)last_size;
    ring_release(&recorder->ring, last_size);
    return refuse_or_drop(recorder);
}

void recorder_write_last(struct recorder *recorder, const struct record *record, size_t reserved)
{
    if (reserved > 0)
        ring_release(&recorder->ring, reserved);
    if ((reserved == 0 && !admit_to_quota(recorder, record)) ||
        write_and_wake(recorder, record) < 0)
        count_loss(recorder);
}

void recorder_write_best_effort(struct recorder *recorder, const struct record *record)
{
    if (write_and_wake(recorder, record) < 0)
        count_loss(recorder);
}

static void write_repeats(struct recorder *recorder, struct coalesce_group *group)
{
    struct record record;

    record.body = BUFFER_IN(record.storage);
    buffer_add(&record.body, group->entry.key);
    record_add_number(&record, FIELD_REPEATS, group->repeats);
    if (!admit_to_quota(recorder, &record) || write_and_wake(recorder, &record) < 0)
        return;
    group->repeats = 0;
    if (group->quota)
        group->quota->denial_tokens -= group->is_denial;
}

static void free_group(struct recorder *recorder, struct coalesce_group *group)
{
    if (group->quota)
        group->quota->groups--;
    table_remove(&recorder->groups, &group->entry);
    free(group);
}

static void report_losses(struct recorder *recorder)
{
    uint64_t *losses = ring_losses(&recorder->ring);
    struct record record;

    record_begin(&record, RECORD_ALERT, NULL);
    record_add_reason(&record, REASON_RECORDS_LOST);
    record_add_number(&record, FIELD_REPEATS, *losses);
    if (*losses > 0 && !ring_is_blocked(&recorder->ring) && write_and_wake(recorder, &record) == 0)
        *losses = 0;
}

/*
 * Writes each group's count. A group is freed when a window passes with no repeats, or when it
 * counts denials and its sandbox has no denial tokens left.
 */
static void flush_groups(struct recorder *recorder)
{
    LIST_EACH(link, &recorder->groups.by_use) {
        struct coalesce_group *group = CONTAINER_OF(link, struct coalesce_group, entry.by_use);
        const bool is_repeated = group->repeats > 0;
        if (is_repeated)
            write_repeats(recorder, group);
        if (group->repeats == 0 && (!is_repeated || (group->is_denial && group->quota &&
                                                     group->quota->denial_tokens <= 0)))
            free_group(recorder, group);
    }
    report_losses(recorder);
}

void recorder_close(struct recorder *recorder)
{
    if (!recorder->ring.header)
        return;
    flush_groups(recorder);
    LIST_EACH(link, &recorder->groups.by_use)
        *ring_losses(&recorder->ring) +=
            CONTAINER_OF(link, struct coalesce_group, entry.by_use)->repeats;
}

void recorder_flush_coalesced(struct recorder *recorder, const struct identity *identity)
{
    LIST_EACH(link, &recorder->groups.by_use) {
        struct coalesce_group *group = CONTAINER_OF(link, struct coalesce_group, entry.by_use);
        if (group->repeats > 0 && slice_contains(group->entry.key, identity->id))
            write_repeats(recorder, group);
    }
}

static void end_window(void *owner)
{
    struct recorder *recorder = owner;

    flush_groups(recorder);
    record_quotas_refill(&recorder->quotas, &recorder->ring);
    if (recorder->groups.count + recorder->quotas.count + *ring_losses(&recorder->ring) > 0)
        timer_start(&recorder->window, WINDOW_MS);
}

static struct coalesce_group *find_group(struct recorder *recorder, struct slice key)
{
    struct table_entry *entry = table_find(&recorder->groups, key);
    return entry ? CONTAINER_OF(entry, struct coalesce_group, entry) : NULL;
}

static struct coalesce_group *add_group(struct recorder *recorder, struct slice key)
{
    struct coalesce_group *group = calloc(1, sizeof(*group) + key.size);

    timer_ensure(&recorder->window, WINDOW_MS);
    if (group)
        memcpy(group->body, key.data, key.size);
    if (group &&
        table_add(&recorder->groups, &group->entry, (struct slice){group->body, key.size}) == 0)
        return group;
    free(group);
    return NULL;
}

/* Counts a record that is over quota, under a key that has only its sandbox, verdict and reason. */
static void count_throttled(struct recorder *recorder, const struct record_view *view)
{
    static const enum field kept[] = {FIELD_SANDBOX, FIELD_SANDBOX_NAME, FIELD_TENANT,
                                      FIELD_VERDICT, FIELD_REASON};
    struct record record;

    record_begin(&record, view->type, NULL);
    for (size_t i = 0; i < ARRAY_SIZE(kept); i++)
        record_add_slice(&record, kept[i], record_text(view, kept[i]));
    record_add_text(&record, FIELD_EVENT, "throttled");

    struct coalesce_group *group = find_group(recorder, buffer_slice(&record.body));
    if (group || (group = add_group(recorder, buffer_slice(&record.body))))
        group->repeats++;
    else
        count_loss(recorder);
}

void recorder_coalesce(struct recorder *recorder, const struct record *record)
{
    const struct slice body = buffer_slice(&record->body);
    const struct slice key =
        record->coalesce_key_size > 0 ? slice_head(body, record->coalesce_key_size) : body;
    struct coalesce_group *group = find_group(recorder, key);
    struct record_view view;

    if (group) {
        group->repeats++;
        return;
    }
    INVARIANT(record_read(body, ~0U, &view) == 0);

    struct record_quota *quota = record_quota_get(&recorder->quotas, &view);
    const bool is_denial = record_number(&view, FIELD_VERDICT) != VERDICT_ALLOW;
    if (!quota || quota->groups >= QUOTA_GROUPS_MAX || (is_denial && quota->denial_tokens <= 0) ||
        (recorder->groups.count >= GROUPS_MAX && quota->groups >= GROUPS_GUARANTEED) ||
        !(group = add_group(recorder, key))) {
        count_throttled(recorder, &view);
        return;
    }
    group->quota = quota;
    group->is_denial = is_denial;
    group->repeats =
        admit_to_quota(recorder, record) && write_and_wake(recorder, record) == 0 ? 0 : 1;
    quota->groups++;
    quota->denial_tokens -= is_denial;
}

int recorder_write_pending(struct recorder *recorder, const struct record *record,
                           size_t open_count)
{
    if (admit_gating_record(recorder, record)) {
        const int ticket =
            record_quota_may_take_slot(&recorder->ring, open_count)
                ? ring_add_pending(&recorder->ring, clock_wall_us(), buffer_slice(&record->body))
                : -ENOSPC;
        if (ticket >= 0)
            return ticket;
        if (write_and_wake(recorder, record) == 0)
            return TICKET_WRITTEN;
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
    ring_complete_pending(&recorder->ring, ticket, buffer_slice(&addition.body));
    ring_doorbell(recorder);
}

int recorder_open(struct recorder *recorder, struct event_base *loop, int ring_file, int doorbell,
                  const uint32_t *drops_when_full)
{
    *recorder = (struct recorder){.doorbell = doorbell, .drops_when_full = drops_when_full};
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
