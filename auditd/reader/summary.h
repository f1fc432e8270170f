/* Aggregates records into a summary: hosts, packages, commands, denials, alerts and traffic. */
#pragma once

#include "lib/audit/log/line.h"
#include "lib/net/address_filter.h"

struct log_summary;

/* Borrows the address filter. Returns NULL if out of memory. */
struct log_summary *summary_new(const struct address_filter *address_filter);
void summary_free(struct log_summary *summary);

void summary_add(struct log_summary *summary, const struct line *line);
void summary_write(const struct log_summary *summary, struct buffer *out);
