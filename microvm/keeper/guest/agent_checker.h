/*
 * The protocol checker. A guest's root user can replace the agent, so each frame from the agent
 * must be one that the protocol allows at that moment. No I/O.
 */
#pragma once

#include "microvm/protocol/frame.h"

/*
 * The checker accounts for received frames. The caller opens slots, and accounts for the input and
 * the credit that it sends.
 */
struct agent_checker {
    size_t pongs_due, disk_uses_due;
    struct slot_credit {
        bool is_open;
        size_t input_unacked, output_unacked;
    } slots[FRAME_SLOTS];
};

/* Each appends a frame to `out`, and allows the agent one reply. */
void agent_checker_add_ping(struct agent_checker *checker, struct buffer *out);
void agent_checker_add_disk_limit(struct agent_checker *checker, uint64_t total_max,
                                  uint64_t root_max, uint64_t volume_growth_max,
                                  struct buffer *out);

/*
 * Takes the next frame off `input` and accounts for it. Fails with -EAGAIN until a whole frame is
 * there, and with -EBADMSG for a frame that a genuine agent never sends.
 */
MUST_CHECK int agent_checker_next_frame(struct agent_checker *checker, struct slice *input,
                                        struct agent_frame *frame);
