/*
 * The queue of policies that wait to be compiled. The operator's policies go first, and tenants are
 * served round-robin. So one tenant can delay a quarantine, or another tenant, by at most one
 * compilation. An empty tenant name means the operator.
 */
#pragma once

#include "lib/audit/record.h"
#include "lib/base/list.h"

struct compile_queue_entry {
    struct list link;
    char tenant[SANDBOX_NAME_MAX + 1];
    size_t size;
    uint64_t round; /* the lowest round is served first; 0 for the operator */
};

struct compile_queue {
    struct list entries;
    uint64_t round; /* of the last tenant entry that was taken */
};

/* Queues an entry for a source of `size` bytes. An entry that is already queued is moved. */
void compile_queue_add(struct compile_queue *queue, struct compile_queue_entry *entry,
                       const char *tenant, size_t size);

/* Removes and returns the next entry, or returns NULL if the queue is empty. */
struct compile_queue_entry *compile_queue_take(struct compile_queue *queue);

/* Whether the tenant may queue no more. The queue is never full for the operator. */
bool compile_queue_is_full(const struct compile_queue *queue, const char *tenant);

static inline bool compile_queue_contains(const struct compile_queue_entry *entry)
{
    return !list_is_empty(&entry->link);
}
