/* Moving records from the rings to the log, oldest first and each exactly once (see ring.h). */
#pragma once

#include "auditd/writer/alerts.h"
#include "lib/audit/ring.h"
#include "lib/config/config.h"
#include "lib/ipc/role.h"

struct source {
    struct ring ring;
    char name[32];
    unsigned types;
    uint64_t position; /* up to here its entries are in the log, or pending there */
    uint64_t head;     /* as it was when this batch began */
    bool has_entry;
    struct ring_entry entry; /* at `position` */
};

struct intake {
    struct alerts alerts;
    size_t count;
    struct source sources[ROLE_COUNT * WORKERS_MAX];
};

/* Maps every ring in the directory, also those of workers that the config no longer has. */
MUST_CHECK int intake_open(struct intake *intake, int directory, const struct settings *settings,
                           struct error *error);

/* Frees the entries that reached the log before a crash. Call it before anything is added. */
void intake_resume(struct intake *intake, uint64_t logged_seq);

/* Adds a batch to the log's pending lines. Returns false if it has left entries for the next. */
bool intake_gather(struct intake *intake, struct log *log);

/* Once the log has written the batch. */
void intake_free_gathered(struct intake *intake);

/* Asks producers to ring at their next record. Returns false if one has come already. */
bool intake_request_wake(struct intake *intake);

/* Tells producers whether the log cannot be written. */
void intake_set_blocked(struct intake *intake, bool is_blocked);

/* Where a failed sync began, or 0. The rings keep it, so that the next auditd knows too. */
void intake_set_first_unsynced(struct intake *intake, uint64_t seq);
uint64_t intake_first_unsynced(struct intake *intake);

/* In bytes. */
uint64_t intake_measure_backlog(const struct intake *intake);
