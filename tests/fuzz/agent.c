/* What an agent says: no frame passes for a command that is not open, or beyond its credit. */
#include "microvm/keeper/guest/agent_checker.h"
#include "tests/fuzz/fuzz.h"

static void fuzz_one(struct slice input)
{
    struct agent_checker checker = {
        .pongs_due = 2,
        .slots = {[0] = {true, FRAME_WINDOW, 0}, [1] = {true, 0, FRAME_WINDOW - 100}}};
    bool open[2] = {true, true};
    struct agent_frame frame;

    for (unsigned pongs = 0; agent_checker_next_frame(&checker, &input, &frame) == 0;) {
        pongs += frame.kind == FRAME_PONG;
        INVARIANT(pongs <= 2);
        if (frame.kind == FRAME_PONG)
            continue;
        INVARIANT(frame.slot < 2 && open[frame.slot] && frame.payload.size <= FRAME_DATA_MAX);
        INVARIANT(checker.slots[frame.slot].output_unacked <= FRAME_WINDOW);
        INVARIANT(checker.slots[frame.slot].input_unacked <= FRAME_WINDOW);
        open[frame.slot] = frame.kind != FRAME_EXITED;
    }
}
