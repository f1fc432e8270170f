/* Moving records from the rings to the log, oldest first and each exactly once (see ring.h). */
#pragma once

#include "auditd/writer/alerts.h"
#include "lib/audit/ring.h"
#include "lib/config/config.h"
#include "lib/ipc/role.h"

struct collected_ring {
    struct ring ring;
    char name[32];
    unsigned types;
    uint64_t position; /* up to here its entries are in the log, or pending there */
    uint64_t head;     /* as it was when this batch began */
    bool has_entry;
    struct ring_entry entry; /* at `position` */
};

struct ring_collector {
    struct alert_monitor alerts;
    size_t count;
    struct collected_ring sources[ROLE_COUNT * WORKERS_MAX];
};

/* Maps every ring in the directory, also those of workers that the config no longer has. */
MUST_CHECK int collector_open(struct ring_collector *collector, int directory,
                              const struct settings *settings, struct error *error);

/* Frees the entries that reached the log before a crash. Call it before anything is added. */
void collector_resume(struct ring_collector *collector, uint64_t logged_seq);

/* Adds a batch to the log's pending lines. Returns false if it has left entries for the next. */
bool collector_read_batch(struct ring_collector *collector, struct audit_log *log);

/* Once the log has written the batch. */
void collector_release_batch(struct ring_collector *collector);

/* Asks producers to ring at their next record. Returns false if one has come already. */
bool collector_request_wake(struct ring_collector *collector);

/* Tells producers whether the log cannot be written. */
void collector_set_blocked(struct ring_collector *collector, bool is_blocked);

/* Where a failed sync began, or 0. The rings keep it, so that the next auditd knows too. */
void collector_set_first_unsynced(struct ring_collector *collector, uint64_t seq);
uint64_t collector_first_unsynced(struct ring_collector *collector);

/* In bytes. */
uint64_t collector_measure_backlog(const struct ring_collector *collector);
