/*
 * A ring carries records from one producer to auditd through a preallocated, mapped file. Once
 * ring_write() returns, the record is in that file and outlives every process, and it took no
 * system call.
 *
 * Positions count bytes from the ring's creation and never wrap. The producer alone moves `head`,
 * and auditd alone moves `tail`, after the line is in the log. Before it writes that line, auditd
 * stamps the entry with the line's `seq`. After a crash, an entry has been logged if and only if
 * the log has reached its stamp, so each entry is logged exactly once.
 *
 * Some records are only complete later: an HTTP request lacks its status. Such a pending record is
 * stored in a slot beside the ring before the request is sent. If the producer dies, its successor
 * writes the pending records as they are.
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
    /* Used by the producer only. */
    size_t reserved, slots_used, free_slot_hint;
};

struct ring_entry {
    uint64_t position, next;
    size_t size; /* of the body */
    uint64_t time_us;
    uint64_t stamp; /* 0 if the entry is not stamped */
};

/* Opens a ring's file, or creates it with room for `capacity` bytes. Returns a descriptor. */
MUST_CHECK int ring_create(int directory, const char *name, size_t capacity);
/* Creates a ring in memory, for a producer whose records are discarded. Returns a descriptor. */
MUST_CHECK int ring_create_discarding(void);
MUST_CHECK int ring_map(struct ring *ring, int fd);
void ring_unmap(struct ring *ring);

/* Copies the counters and the records that are not logged yet. Neither ring may be in use. */
void ring_copy(const struct ring *from, struct ring *to);
/* Empties a ring that `copy` has replaced, and skips the serials that the copy may hand out. */
void ring_retire(struct ring *ring, const struct ring *copy);
MUST_CHECK int ring_sync(const struct ring *ring);

/* The producer's side. Functions that can fail return -ENOSPC if the ring is full. */
MUST_CHECK int ring_write(struct ring *ring, uint64_t time_us, struct slice body);
/* Reserves room for a body of that size. After ring_release(), writing the body cannot fail. */
MUST_CHECK int ring_reserve(struct ring *ring, size_t size);
void ring_release(struct ring *ring, size_t size);
/* Stores a pending record, and reserves room for its finished form. Returns a ticket. */
MUST_CHECK int ring_add_pending(struct ring *ring, uint64_t time_us, struct slice body);
/* Writes the pending record followed by `addition`, and frees its slot. */
void ring_complete_pending(struct ring *ring, int ticket, struct slice addition);
/* Writes the pending records that an earlier producer left behind. */
void ring_recover(struct ring *ring);
/* Whether auditd has asked to be woken for a new record. True once for each request. */
bool ring_take_wake_request(struct ring *ring);
/* Returns a number that this ring has never returned before. */
uint64_t ring_next_serial(struct ring *ring);
/* The count of lost records that have not been reported yet. It outlives the producer. */
uint64_t *ring_losses(struct ring *ring);
/* Whether auditd has reported that it cannot write the log. */
bool ring_is_blocked(const struct ring *ring);

/* auditd's side. These functions trust nothing in the file. */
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
/* Storage for collector_first_unsynced() in auditd/writer/collector.h. */
uint64_t *ring_first_unsynced(struct ring *ring);
