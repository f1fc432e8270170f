/* Which lines of the log a query wants. */
#pragma once

#include "lib/audit/log/index.h"
#include "lib/base/clock.h"
#include "lib/base/json.h"
#include "lib/ipc/audit.h"

struct filter {
    struct query_message query;
    struct timestamp since, until;
    /* Labels are in `sandbox` records alone, so the ids that have them are gathered on the way. */
    json_t *labelled;
};

void filter_init(struct filter *filter, const struct query_message *query);
void filter_free(struct filter *filter);

/* It borrows from the filter. */
struct index_wish filter_wish(const struct filter *filter);

/*
 * By all but its seq. Give it the lines in order, and from the log's start if the query has labels.
 */
bool filter_accepts(struct filter *filter, const struct line *line);

static inline bool filter_has_labels(const struct filter *filter)
{
    return filter->query.labels[0][0] != '\0';
}
