/*
 * An intrusive, circular, doubly linked list. A zeroed head is an empty list, and a zeroed link is
 * in no list.
 */
#pragma once

#include "lib/base/macros.h"

struct list {
    struct list *next, *previous;
};

static inline bool list_is_empty(const struct list *head)
{
    return !head->next || head->next == head;
}

/* Both return NULL at the end of the list. */
struct list *list_first(const struct list *head);
struct list *list_after(const struct list *head, const struct list *link);

void list_append(struct list *head, struct list *link);

/* Does nothing to a link that is in no list. */
void list_remove(struct list *link);

/* Unlinks the first link and returns it, or NULL. */
struct list *list_pop(struct list *head);

/* Visits each link. The body may remove the current link, and no other. */
#define LIST_EACH(link, head)                                                                      \
    for (struct list * (link) = list_first(head), *link##_next = list_after(head, link); link;     \
         (link) = link##_next, link##_next = list_after(head, link))
