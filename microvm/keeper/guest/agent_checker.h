/* Checks all that a guest's agent says, against what it may say just then. No I/O. */
#pragma once

#include "microvm/protocol/frame.h"

/* The keeper opens a slot, counts its pings, and keeps its own side of the accounts. */
struct dialogue {
    size_t pongs_due, disk_uses_due;
    struct account {
        bool is_open;
        size_t input_unpaid, output_unpaid;
    } slots[FRAME_SLOTS];
};

void dialogue_ping(struct dialogue *dialogue, struct buffer *out);
void dialogue_limit_disks(struct dialogue *dialogue, uint64_t total_max, uint64_t root_max,
                          uint64_t volume_growth_max, struct buffer *out);

/*
 * Takes the next frame off `input` and books it. Fails with -EAGAIN until there is one, and with
 * -EBADMSG for one that an honest agent never sends.
 */
MUST_CHECK int dialogue_next(struct dialogue *dialogue, struct slice *input, struct frame *frame);
