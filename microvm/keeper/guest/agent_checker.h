/* Checks all that a guest's agent says, against what it may say just then. No I/O. */
#pragma once

#include "microvm/protocol/frame.h"

/* The keeper opens a slot, counts its pings, and keeps its own side of the accounts. */
struct agent_checker {
    size_t pongs_due, disk_uses_due;
    struct slot_credit {
        bool is_open;
        size_t input_unacked, output_unacked;
    } slots[FRAME_SLOTS];
};

void agent_checker_add_ping(struct agent_checker *checker, struct buffer *out);
void agent_checker_add_disk_limit(struct agent_checker *checker, uint64_t total_max,
                                  uint64_t root_max, uint64_t volume_growth_max,
                                  struct buffer *out);

/*
 * Takes the next frame off `input` and books it. Fails with -EAGAIN until there is one, and with
 * -EBADMSG for one that an honest agent never sends.
 */
MUST_CHECK int agent_checker_next_frame(struct agent_checker *checker, struct slice *input,
                                        struct frame *frame);
