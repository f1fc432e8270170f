/* What some records add up to: hosts, packages, commands, denials, alerts and a plot. */
#pragma once

#include "lib/audit/line.h"
#include "lib/net/guard.h"

struct log_summary;

/* NULL if there is no memory. */
struct log_summary *summary_new(const struct guard *guard);
void summary_free(struct log_summary *summary);

void summary_add(struct log_summary *summary, const struct line *line);
void summary_write(const struct log_summary *summary, struct buffer *out);
