/* Decides which lines of the log match a query. */
#pragma once

#include "lib/audit/log/index.h"
#include "lib/base/clock.h"
#include "lib/formats/json.h"
#include "lib/ipc/message.h"

struct log_filter {
    struct query_message query;
    struct timestamp since, until;
    /*
     * The ids of the sandboxes that match the query's labels. Only `sandbox` records have labels,
     * so the ids are collected as the lines go by.
     */
    json_t *labelled;
};

void log_filter_init(struct log_filter *filter, const struct query_message *query);
void log_filter_free(struct log_filter *filter);

/* Returns the conditions that the index can check. The result points into the filter. */
struct segment_index_query log_filter_index_query(const struct log_filter *filter);

/*
 * Checks every condition but the range of seqs. Pass the lines in order, and from the log's start
 * if the query has labels.
 */
bool log_filter_accepts(struct log_filter *filter, const struct line *line);

static inline bool log_filter_has_labels(const struct log_filter *filter)
{
    return filter->query.labels[0][0] != '\0';
}
