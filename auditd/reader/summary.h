/* What some records add up to: hosts, packages, commands, denials, alerts and a plot. */
#pragma once

#include "lib/audit/line.h"
#include "lib/net/guard.h"

struct summary;

/* NULL if there is no memory. */
struct summary *summary_new(const struct guard *guard);
void summary_free(struct summary *summary);

void summary_add(struct summary *summary, const struct line *line);
void summary_write(const struct summary *summary, struct buffer *out);
