/* A producer's end of the log: its ring, auditd's doorbell, and the folding of repeats. */
#pragma once

#include "lib/audit/record.h"
#include "lib/audit/ring.h"
#include "lib/base/loop.h"
#include "lib/base/table.h"

struct recorder {
    struct ring ring;
    int doorbell;
    const uint32_t *drops_when_full;
    struct table groups, quotas;
    struct timer window;
};

/* Borrows `ring_file`, and takes `doorbell`. `drops` is the config's on_full, which may change. */
MUST_CHECK int recorder_open(struct recorder *recorder, struct event_base *loop, int ring_file,
                             int doorbell, const uint32_t *drops_when_full);
/* Writes what is folded, before the process ends. */
void recorder_close(struct recorder *recorder);

/*
 * For the record of a contact. If this fails, the contact must not be made. With on_full: drop it
 * never does, and the loss is counted.
 */
MUST_CHECK int recorder_write(struct recorder *recorder, const struct record *record);

/*
 * The same, and keeps room for the contact's last record. Returns how much it has kept. `open` is
 * how many such contacts the sandbox has: when room is short, those that have few get it.
 */
MUST_CHECK int recorder_write_first(struct recorder *recorder, const struct record *record,
                                    size_t last_size, size_t open_count);
void recorder_write_last(struct recorder *recorder, const struct record *record, size_t reserved);

/* For a record that nothing waits on. A full ring loses it, which is counted. */
void recorder_note(struct recorder *recorder, const struct record *record);

/*
 * For denials and cached answers. The first is written at once. Repeats are counted, and written
 * once a second as one record with `count`. So are those past the sandbox's allowance, which then
 * keep only their verdict and reason.
 */
void recorder_fold(struct recorder *recorder, const struct record *record);
/* For a sandbox that is going, so that its records are complete when it has gone. */
void recorder_flush_folds_of(struct recorder *recorder, const struct identity *identity);

/*
 * Makes a record safe now and completes it later. Returns a ticket for recorder_complete(). When
 * places are short, a sandbox with many `open` has the record written as it is.
 */
MUST_CHECK int recorder_park(struct recorder *recorder, const struct record *record,
                             size_t open_count);

struct http_outcome {
    unsigned status;               /* HTTP's, or 0 */
    enum reason reason;            /* or REASON_NONE */
    uint64_t bytes_up, bytes_down; /* of the bodies */
};

void recorder_complete(struct recorder *recorder, int ticket, const struct http_outcome *outcome);
