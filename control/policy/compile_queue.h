/*
 * What waits to be compiled. The operator's goes first and tenants take turns, so that no tenant's
 * policies can hold up a quarantine, or another tenant, for longer than one of them takes.
 */
#pragma once

#include "lib/audit/record.h"
#include "lib/base/list.h"

struct backlog_entry {
    struct list link;
    char asker[SANDBOX_NAME_MAX + 1]; /* a tenant, or empty for the operator */
    size_t size;
    uint64_t round;
};

struct backlog {
    struct list entries;
    uint64_t round; /* of the last tenant to be served */
};

/* An entry that waits already is moved. */
void backlog_add(struct backlog *backlog, struct backlog_entry *entry, const char *asker,
                 size_t size);

/* NULL if nothing waits. */
struct backlog_entry *backlog_take(struct backlog *backlog);

/* Never for the operator. */
bool backlog_is_full(const struct backlog *backlog, const char *asker);

static inline bool backlog_holds(const struct backlog_entry *entry)
{
    return !list_is_empty(&entry->link);
}
