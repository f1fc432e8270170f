#include "lib/audit/log/walk.h"

#include <sys/stat.h>

void log_walk_start(struct log_walk *walk, int directory,
                    const struct segment_index_query *index_query, uint64_t after_seq)
{
    *walk = (struct log_walk){
        .directory = directory,
        .index_query = index_query ? *index_query : (struct segment_index_query){0},
        .after_seq = after_seq,
        .reader = SEGMENT_READER_NONE,
        .marks = BUFFER_UP_TO(MIB),
    };
    walk->reader.needle = walk->index_query.sandbox;
}

void log_walk_end(struct log_walk *walk)
{
    segment_list_free(&walk->segments);
    segment_close(&walk->reader);
    segment_index_close(&walk->index);
    buffer_free(&walk->marks);
}

/* Returns the next listed segment that can hold a line after `after_seq`, or 0 if there is none. */
static uint64_t find_successor(const struct log_walk *walk)
{
    const struct segment_list *all = &walk->segments;
    size_t low = 0;

    for (size_t high = all->count; low < high;) {
        const size_t middle = low + (high - low) / 2;
        if (all->first_seqs[middle] <= walk->segment)
            low = middle + 1;
        else
            high = middle;
    }
    while (low + 1 < all->count && all->first_seqs[low + 1] <= walk->after_seq + 1)
        low++;
    return low < all->count ? all->first_seqs[low] : 0;
}

static int open_segment(struct log_walk *walk, uint64_t segment)
{
    const int status = segment_open(&walk->reader, walk->directory, segment);

    walk->segment = segment;
    walk->is_closed = find_successor(walk) != 0;
    walk->block = 0;
    segment_index_close(&walk->index);
    if (status < 0)
        return status == -ENOENT ? 0 : status; /* the segment has been pruned */
    if (walk->is_closed && segment_index_open(&walk->index, walk->directory, &walk->reader)) {
        segment_index_search(&walk->index, &walk->index_query, walk->after_seq, &walk->marks);
        segment_seek(&walk->reader, 0, 0);
    } else if (walk->after_seq > segment) {
        segment_seek_near(&walk->reader, walk->after_seq);
    }
    return walk->marks.failed ? -ENOMEM : 0;
}

/*
 * After a crash, auditd removes a segment that has no complete line, and may continue in the
 * previous segment. If that has happened to the open segment, start again from the segment list.
 */
static void close_if_removed(struct log_walk *walk)
{
    struct stat file_stat;
    uint64_t offset;

    if (walk->reader.fd < 0 || walk->reader.is_compressed ||
        !segment_tell(&walk->reader, &offset) || offset > 0 ||
        fstat(walk->reader.fd, &file_stat) < 0 || file_stat.st_nlink > 0)
        return;
    segment_close(&walk->reader);
    segment_index_close(&walk->index);
    walk->after_seq = MAX(walk->after_seq, walk->segment - 1);
    walk->segment = 0;
    walk->is_closed = false;
}

/* Moves to the next run of blocks or segment. Returns -EAGAIN if there is one, and 0 if not. */
static int advance(struct log_walk *walk)
{
    uint64_t offset, end;
    int status = 0;

    close_if_removed(walk);
    if (segment_index_next_run(&walk->index, buffer_slice(&walk->marks), &walk->block, &offset,
                               &end)) {
        segment_seek(&walk->reader, offset, end);
    } else if (walk->is_closed && find_successor(walk) != 0) {
        status = open_segment(walk, find_successor(walk));
    } else {
        /* If a successor has appeared, read the open segment once more: it may have grown first. */
        status = segment_list_read(walk->directory, &walk->segments);
        walk->is_closed = find_successor(walk) != 0;
        if (status == 0 && !walk->is_closed)
            return 0;
    }
    return status < 0 ? status : -EAGAIN;
}

int log_walk_next(struct log_walk *walk, struct slice *line)
{
    const int status = walk->reader.fd < 0 ? 0 : segment_next_line(&walk->reader, line);
    uint64_t seq;

    if (status <= 0)
        return status < 0 ? status : advance(walk);
    if (line_read_seq(*line, &seq) < 0 || seq <= walk->after_seq)
        return -EAGAIN;
    return 1;
}

uint64_t log_walk_previous_segment(const struct log_walk *walk)
{
    for (size_t i = walk->segments.count; i-- > 0;)
        if (walk->segments.first_seqs[i] < walk->segment)
            return walk->segments.first_seqs[i];
    return 0;
}
