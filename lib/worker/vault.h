/*
 * The values of secrets, by sandbox and binding, in memory that is wiped when they go. keyd's is
 * the truth. Each proxyd has a copy of its own sandboxes' part, and control one without the values.
 */
#pragma once

#include "lib/base/table.h"
#include "lib/ipc/message.h"

struct secret {
    struct table_entry entry;
    struct secret_key key;
    uint64_t expires_us; /* 0 for never */
    size_t size;
    char value[];
};

/* Adds, replaces or removes one, as the message says. After a failure there is none. */
MUST_CHECK int vault_take(struct table *vault, const struct secret_message *message);
void vault_remove(struct table *vault, struct secret *secret);
/* Those of one sandbox, or with NULL all. */
void vault_clear(struct table *vault, const struct handle *handle);

/* NULL also for one that has expired. */
const struct secret *vault_find(const struct table *vault, struct handle handle,
                                const struct digest *binding);

static inline struct secret *secret_of(struct list *link)
{
    return CONTAINER_OF(link, struct secret, entry.by_use);
}

/* Takes spaces and line breaks off its ends. Returns what is wrong with the value, or NULL. */
const char *secret_check_value(struct slice *value);
