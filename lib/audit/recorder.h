/*
 * How a process writes audit records: the recorder owns the process's ring, wakes auditd, applies
 * each sandbox's quota (quota.h), and coalesces repeated records.
 */
#pragma once

#include "lib/audit/record.h"
#include "lib/audit/ring.h"
#include "lib/base/table.h"
#include "lib/event/loop.h"

struct recorder {
    struct ring ring;
    int doorbell;
    const uint32_t *drops_when_full;
    struct table groups, quotas;
    struct timer window;
};

/*
 * Borrows `ring_file`, and takes ownership of `doorbell`, the eventfd that wakes auditd.
 * `drops_when_full` points at the config's audit.on_full, which a reload may change.
 */
MUST_CHECK int recorder_open(struct recorder *recorder, struct event_base *loop, int ring_file,
                             int doorbell, const uint32_t *drops_when_full);
/* Writes the counts of coalesced records. Call it before the process exits. */
void recorder_close(struct recorder *recorder);

/*
 * Writes the record of traffic that is about to leave. If this fails, the caller must not send the
 * traffic. With `on_full: drop` it never fails, and a lost record is counted instead.
 */
MUST_CHECK int recorder_write(struct recorder *recorder, const struct record *record);

/*
 * Like recorder_write(), but also reserves `last_size` bytes for the connection's closing record.
 * Returns the size reserved, to be passed to recorder_write_last(). `open_count` is how many
 * connections the sandbox has open: when the ring is congested, sandboxes with few get the space.
 */
MUST_CHECK int recorder_write_first(struct recorder *recorder, const struct record *record,
                                    size_t last_size, size_t open_count);
void recorder_write_last(struct recorder *recorder, const struct record *record, size_t reserved);

/* Writes a record that no traffic depends on. If the ring is full, the loss is counted. */
void recorder_write_best_effort(struct recorder *recorder, const struct record *record);

/*
 * Writes a record that is likely to repeat, such as a denial or a cached answer. The first is
 * written at once. Repeats are counted, and written once a second as one record with `count`.
 * Records over the sandbox's quota are counted in the same way, but keep only their verdict and
 * reason.
 */
void recorder_coalesce(struct recorder *recorder, const struct record *record);
/* Writes one sandbox's counts now, so that its records are complete by the time it is removed. */
void recorder_flush_coalesced(struct recorder *recorder, const struct identity *identity);

/*
 * Stores a record durably now, as a pending record that recorder_complete() finishes later. Returns
 * the ticket for that call. When slots are scarce and the sandbox's `open_count` is high, the
 * record is written at once and is never completed.
 */
MUST_CHECK int recorder_write_pending(struct recorder *recorder, const struct record *record,
                                      size_t open_count);

struct http_outcome {
    unsigned status;               /* the HTTP status, or 0 */
    enum reason reason;            /* or REASON_NONE */
    uint64_t bytes_up, bytes_down; /* body bytes only */
};

void recorder_complete(struct recorder *recorder, int ticket, const struct http_outcome *outcome);
