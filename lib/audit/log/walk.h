/*
 * Reads the log's lines in order across segments, using their indexes where it can. The log may
 * grow, be compressed and be pruned during the walk.
 */
#pragma once

#include "lib/audit/log/index.h"

struct log_walk {
    int directory;
    struct segment_index_query index_query;
    uint64_t after_seq;

    struct segment_list segments;
    uint64_t segment; /* the open segment's first seq, or 0 */
    bool is_closed;   /* the segment had a successor before its end was read, so it cannot grow */
    struct segment_reader reader;
    struct segment_index index;
    struct buffer marks;
    size_t block;
};

/*
 * Starts a walk after line `after_seq`. `index_query` may be NULL; the text that it points to must
 * outlive the walk. The walk may return lines that do not match, so the caller still has to filter.
 */
void log_walk_start(struct log_walk *walk, int directory,
                    const struct segment_index_query *index_query, uint64_t after_seq);
void log_walk_end(struct log_walk *walk);

/*
 * Returns 1 and a line that is valid until the next call, or 0 at the current end of the log.
 * Returns -EAGAIN after a bounded amount of work that found no line: call it again.
 */
MUST_CHECK int log_walk_next(struct log_walk *walk, struct slice *line);

/* Returns the first seq of the segment before the open one, or 0. */
uint64_t log_walk_previous_segment(const struct log_walk *walk);
