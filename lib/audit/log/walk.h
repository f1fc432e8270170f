/* One pass through the log, from segment to segment, while it grows, is packed and is pruned. */
#pragma once

#include "lib/audit/log/index.h"

struct log_walk {
    int directory;
    struct segment_index_query index_query;
    uint64_t after_seq;

    struct segment_list segments;
    uint64_t segment; /* the open one's first seq, or 0 */
    bool is_closed;   /* it was seen to have a successor before it was read to its end */
    struct segment_reader reader;
    struct segment_index index;
    struct buffer marks;
    size_t block;
};

/* `wish` may be NULL, and what it points to must last. The walk may give more than it asks for. */
void log_walk_start(struct log_walk *walk, int directory,
                    const struct segment_index_query *index_query, uint64_t after_seq);
void log_walk_end(struct log_walk *walk);

/*
 * Returns 1 and a line that is valid until the next call, or 0 at the present end of the log. Fails
 * with -EAGAIN when it has worked for a while without finding one.
 */
MUST_CHECK int log_walk_next(struct log_walk *walk, struct slice *line);

/* The first seq of the segment before the open one, or 0. */
uint64_t log_walk_previous_segment(const struct log_walk *walk);
