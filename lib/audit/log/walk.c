#include "lib/audit/log/walk.h"

#include <sys/stat.h>

void walk_start(struct walk *walk, int directory, const struct index_wish *wish, uint64_t after_seq)
{
    *walk = (struct walk){
        .directory = directory,
        .wish = wish ? *wish : (struct index_wish){0},
        .after_seq = after_seq,
        .reader = SEGMENT_READER_NONE,
        .marks = BUFFER_UP_TO(MIB),
    };
    walk->reader.needle = walk->wish.sandbox;
}

void walk_end(struct walk *walk)
{
    segments_free(&walk->segments);
    segment_close(&walk->reader);
    index_close(&walk->index);
    buffer_free(&walk->marks);
}

/* Of those that were listed, the next that can hold a wanted line; or 0. */
static uint64_t find_successor(const struct walk *walk)
{
    const struct segments *all = &walk->segments;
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

static int enter(struct walk *walk, uint64_t segment)
{
    const int status = segment_open(&walk->reader, walk->directory, segment);

    walk->segment = segment;
    walk->is_closed = find_successor(walk) != 0;
    walk->block = 0;
    index_close(&walk->index);
    if (status < 0)
        return status == -ENOENT ? 0 : status; /* it has been pruned */
    if (walk->is_closed && index_open(&walk->index, walk->directory, &walk->reader)) {
        index_search(&walk->index, &walk->wish, walk->after_seq, &walk->marks);
        segment_seek(&walk->reader, 0, 0);
    } else if (walk->after_seq > segment) {
        segment_approach(&walk->reader, walk->after_seq);
    }
    return walk->marks.failed ? -ENOMEM : 0;
}

/* auditd removes a segment that it left with no whole line, and may go on in the one before. */
static void leave_if_withdrawn(struct walk *walk)
{
    struct stat facts;
    uint64_t offset;

    if (walk->reader.fd < 0 || walk->reader.is_packed || !segment_tell(&walk->reader, &offset) ||
        offset > 0 || fstat(walk->reader.fd, &facts) < 0 || facts.st_nlink > 0)
        return;
    segment_close(&walk->reader);
    index_close(&walk->index);
    walk->after_seq = MAX(walk->after_seq, walk->segment - 1);
    walk->segment = 0;
    walk->is_closed = false;
}

/* At the end of what was being read. Fails with -EAGAIN if there is more, and returns 0 if not. */
static int move_on(struct walk *walk)
{
    uint64_t offset, end;
    int status = 0;

    leave_if_withdrawn(walk);
    if (index_next_run(&walk->index, buffer_slice(&walk->marks), &walk->block, &offset, &end)) {
        segment_seek(&walk->reader, offset, end);
    } else if (walk->is_closed && find_successor(walk) != 0) {
        status = enter(walk, find_successor(walk));
    } else {
        /* The open one is then read once more, since it may have grown before it was closed. */
        status = segments_list(walk->directory, &walk->segments);
        walk->is_closed = find_successor(walk) != 0;
        if (status == 0 && !walk->is_closed)
            return 0;
    }
    return status < 0 ? status : -EAGAIN;
}

int walk_next(struct walk *walk, struct slice *line)
{
    const int status = walk->reader.fd < 0 ? 0 : segment_next_line(&walk->reader, line);
    uint64_t seq;

    if (status <= 0)
        return status < 0 ? status : move_on(walk);
    if (line_read_seq(*line, &seq) < 0 || seq <= walk->after_seq)
        return -EAGAIN;
    return 1;
}

uint64_t walk_earlier_segment(const struct walk *walk)
{
    for (size_t i = walk->segments.count; i-- > 0;)
        if (walk->segments.first_seqs[i] < walk->segment)
            return walk->segments.first_seqs[i];
    return 0;
}
