/* Which lines of the log a query wants. */
#pragma once

#include "lib/audit/log/index.h"
#include "lib/base/clock.h"
#include "lib/base/json.h"
#include "lib/ipc/audit.h"

struct log_filter {
    struct query_message query;
    struct timestamp since, until;
    /* Labels are in `sandbox` records alone, so the ids that have them are gathered on the way. */
    json_t *labelled;
};

void log_filter_init(struct log_filter *filter, const struct query_message *query);
void log_filter_free(struct log_filter *filter);

/* It borrows from the filter. */
struct segment_index_query log_filter_index_query(const struct log_filter *filter);

/*
 * By all but its seq. Give it the lines in order, and from the log's start if the query has labels.
 */
bool log_filter_accepts(struct log_filter *filter, const struct line *line);

static inline bool log_filter_has_labels(const struct log_filter *filter)
{
    return filter->query.labels[0][0] != '\0';
}
