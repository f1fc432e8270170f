#include "control/policy/compile_queue.h"

#include "lib/base/text.h"

#define TOTAL_SIZE_MAX (256 * MIB)
#define TENANT_SIZE_MAX (64 * MIB)
#define ENTRY_OVERHEAD (64 * KIB) /* added to each size, to limit the number of entries too */

static struct compile_queue_entry *entry_of(struct list *link)
{
    return CONTAINER_OF(link, struct compile_queue_entry, link);
}

static uint64_t next_round_of(const struct compile_queue *queue, const char *tenant)
{
    uint64_t last = queue->round;

    LIST_EACH(link, &queue->entries)
        if (strcmp(entry_of(link)->tenant, tenant) == 0)
            last = MAX(last, entry_of(link)->round);
    return last + 1;
}

void compile_queue_add(struct compile_queue *queue, struct compile_queue_entry *entry,
                       const char *tenant, size_t size)
{
    list_remove(&entry->link);
    TEXT_COPY(entry->tenant, slice_of(tenant));
    entry->size = size + ENTRY_OVERHEAD;
    entry->round = tenant[0] ? next_round_of(queue, tenant) : 0;
    list_append(&queue->entries, &entry->link);
}

struct compile_queue_entry *compile_queue_take(struct compile_queue *queue)
{
    struct compile_queue_entry *next = NULL;

    LIST_EACH(link, &queue->entries)
        if (!next || entry_of(link)->round < next->round)
            next = entry_of(link);
    if (next) {
        list_remove(&next->link);
        queue->round = MAX(queue->round, next->round);
    }
    return next;
}

bool compile_queue_is_full(const struct compile_queue *queue, const char *tenant)
{
    size_t all = 0, own = 0;

    if (!tenant[0])
        return false;
    LIST_EACH(link, &queue->entries) {
        all += entry_of(link)->size;
        if (strcmp(entry_of(link)->tenant, tenant) == 0)
            own += entry_of(link)->size;
    }
    return all >= TOTAL_SIZE_MAX || own >= TENANT_SIZE_MAX;
}
