/* Which lines of the log a query wants. */
#pragma once

#include "lib/base/json.h"
#include "lib/ipc/message.h"

struct filter {
    struct query_message query;
    /* Labels are in `sandbox` records alone, so the ids that have them are gathered on the way. */
    json_t *labelled;
};

/* Give it every line, in order, from the log's start if the query has labels. */
bool filter_accepts(struct filter *filter, struct slice line, uint64_t seq);

bool filter_has_labels(const struct filter *filter);
void filter_free(struct filter *filter);
