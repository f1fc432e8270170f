/*
 * A ring carries records from one producer to auditd through a preallocated, mapped file. Once
 * ring_write() returns, the record is in that file and outlives every process, and it took
 * no system call.
 *
 * Positions count bytes from the ring's creation and never wrap. The producer alone moves `head`,
 * and auditd alone moves `tail`, after the line is in the log. Before it writes that line, auditd
 * stamps the entry with the line's `seq`. After a crash, an entry whose stamp the log has reached
 * is done with, and any other is not: so each is logged exactly once.
 *
 * A record that is only complete later (an HTTP request lacks its status) is parked beside the
 * ring before the contact is made. If the producer dies, its successor writes what was parked.
 */
#pragma once

#include "lib/base/buffer.h"

enum {
    RING_PENDING_SIZE_MAX = 2032
};

struct ring_header;
struct ring_slot;

struct ring {
    struct ring_header *header;
    struct ring_slot *slots;
    char *data;
    size_t capacity, slot_count;
    /* The producer's own. */
    size_t reserved, slots_used, free_slot_hint;
};

struct ring_entry {
    uint64_t position, next;
    size_t size; /* of the body */
    uint64_t time_us;
    uint64_t stamp; /* 0 if it has none */
};

/* Opens the file, making it with room for `capacity` bytes if it is new. Returns a descriptor. */
MUST_CHECK int ring_create(int directory, const char *name, size_t capacity);
/* One in memory, for a producer whose records are to go nowhere. */
MUST_CHECK int ring_create_unread(void);
MUST_CHECK int ring_map(struct ring *ring, int fd);
void ring_unmap(struct ring *ring);

/* While nobody uses either. It copies only what is waiting for the log, and the counters. */
void ring_copy(const struct ring *from, struct ring *to);
/* Empties a ring whose `copy` is in use, and skips the serials that the copy may give out. */
void ring_retire(struct ring *ring, const struct ring *copy);
MUST_CHECK int ring_sync(const struct ring *ring);

/* For the producer. Each fails with -ENOSPC if the ring is full. */
MUST_CHECK int ring_write(struct ring *ring, uint64_t time_us, struct slice body);
/* Keeps room for a body of that size. After ring_release(), writing it cannot fail. */
MUST_CHECK int ring_reserve(struct ring *ring, size_t size);
void ring_release(struct ring *ring, size_t size);
/* Returns a ticket. Room for the finished record is reserved along with it. */
MUST_CHECK int ring_park(struct ring *ring, uint64_t time_us, struct slice body);
/* Writes the parked record with `addition` after it. */
void ring_complete_pending(struct ring *ring, int ticket, struct slice addition);
/* Writes what an earlier producer left parked. */
void ring_recover(struct ring *ring);
/* Whether auditd asked to be told of the record just written. True once for each request. */
bool ring_take_wake_request(struct ring *ring);
/* A number that this ring has never given out. */
uint64_t ring_next_serial(struct ring *ring);
/* How many records were lost, and are not reported yet. It outlives the producer. */
uint64_t *ring_losses(struct ring *ring);
/* Whether auditd has said that it cannot write the log. */
bool ring_is_blocked(const struct ring *ring);

/* For auditd, which trusts nothing in the file. */
uint64_t ring_head(const struct ring *ring);
uint64_t ring_tail(const struct ring *ring);
/* Reads the entry at `position`, which is before `head`. Fails with -EBADMSG on bad framing. */
MUST_CHECK int ring_peek(const struct ring *ring, uint64_t position, uint64_t head,
                         struct ring_entry *entry);
void ring_copy_body(const struct ring *ring, const struct ring_entry *entry, struct buffer *body);
void ring_stamp(struct ring *ring, const struct ring_entry *entry, uint64_t seq);
void ring_advance_tail(struct ring *ring, uint64_t position);
void ring_request_wake(struct ring *ring);
void ring_set_blocked(struct ring *ring, bool is_blocked);
/* See intake_first_unsynced(). */
uint64_t *ring_first_unsynced(struct ring *ring);
