#include "control/policy/compile_queue.h"

#include "lib/base/text.h"

#define ALL_MAX (256 * MIB)
#define TENANT_MAX (64 * MIB)
#define EACH_MORE (64 * KIB) /* to bound their number */

static struct backlog_entry *entry_of(struct list *link)
{
    return CONTAINER_OF(link, struct backlog_entry, link);
}

static uint64_t next_round_of(const struct backlog *backlog, const char *tenant)
{
    uint64_t last = backlog->round;

    LIST_EACH(link, &backlog->entries)
        if (strcmp(entry_of(link)->asker, tenant) == 0)
            last = MAX(last, entry_of(link)->round);
    return last + 1;
}

void backlog_add(struct backlog *backlog, struct backlog_entry *entry, const char *asker,
                 size_t size)
{
    list_remove(&entry->link);
    TEXT_COPY(entry->asker, slice_of(asker));
    entry->size = size + EACH_MORE;
    entry->round = asker[0] ? next_round_of(backlog, asker) : 0;
    list_append(&backlog->entries, &entry->link);
}

struct backlog_entry *backlog_take(struct backlog *backlog)
{
    struct backlog_entry *next = NULL;

    LIST_EACH(link, &backlog->entries)
        if (!next || entry_of(link)->round < next->round)
            next = entry_of(link);
    if (next) {
        list_remove(&next->link);
        backlog->round = MAX(backlog->round, next->round);
    }
    return next;
}

bool backlog_is_full(const struct backlog *backlog, const char *asker)
{
    size_t all = 0, own = 0;

    if (!asker[0])
        return false;
    LIST_EACH(link, &backlog->entries) {
        all += entry_of(link)->size;
        if (strcmp(entry_of(link)->asker, asker) == 0)
            own += entry_of(link)->size;
    }
    return all >= ALL_MAX || own >= TENANT_MAX;
}
