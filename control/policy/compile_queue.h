/*
 * What waits to be compiled. The operator's goes first and tenants take turns, so that no tenant's
 * policies can hold up a quarantine, or another tenant, for longer than one of them takes.
 */
#pragma once

#include "lib/audit/record.h"
#include "lib/base/list.h"

struct compile_queue_entry {
    struct list link;
    char tenant[SANDBOX_NAME_MAX + 1]; /* a tenant, or empty for the operator */
    size_t size;
    uint64_t round;
};

struct compile_queue {
    struct list entries;
    uint64_t round; /* of the last tenant to be served */
};

/* An entry that waits already is moved. */
void compile_queue_add(struct compile_queue *queue, struct compile_queue_entry *entry,
                       const char *tenant, size_t size);

/* NULL if nothing waits. */
struct compile_queue_entry *compile_queue_take(struct compile_queue *queue);

/* Never for the operator. */
bool compile_queue_is_full(const struct compile_queue *queue, const char *tenant);

static inline bool compile_queue_contains(const struct compile_queue_entry *entry)
{
    return !list_is_empty(&entry->link);
}
