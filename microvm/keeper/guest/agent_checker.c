#include "microvm/keeper/guest/agent_checker.h"

#include <errno.h>

#include "lib/base/cursor.h"

static bool account_job_frame(struct slot_credit *credit, const struct agent_frame *frame)
{
    struct cursor cursor = cursor_over(frame->payload);
    size_t size = frame->payload.size;

    switch (frame->kind) {
    case FRAME_STDOUT:
    case FRAME_STDERR:
        if (size == 0 || size > FRAME_WINDOW - credit->output_unacked)
            return false;
        credit->output_unacked += size;
        return true;
    case FRAME_CREDIT:
        size = cursor_u32(&cursor);
        if (!cursor_done(&cursor) || size < FRAME_CREDIT_MIN || size > credit->input_unacked)
            return false;
        credit->input_unacked -= size;
        return true;
    case FRAME_EXITED:
        if (size != 3 || (uint8_t)frame->payload.data[2] >= FAILURE_HINT_COUNT)
            return false;
        *credit = (struct slot_credit){0};
        return true;
    default:
        return false;
    }
}

int agent_checker_next_frame(struct agent_checker *checker, struct slice *input,
                             struct agent_frame *frame)
{
    int status = frame_take(input, FRAME_DATA_MAX, frame);

    if (status < 0)
        return status == -EAGAIN ? status : -EBADMSG;
    if (frame->kind == FRAME_PONG && (frame->payload.size == 0 || frame->payload.size == 2) &&
        checker->pongs_due > 0) {
        checker->pongs_due--;
        return 0;
    }
    if (frame->kind == FRAME_DISK_USE && frame->payload.size == 8 && checker->disk_uses_due > 0) {
        checker->disk_uses_due--;
        return 0;
    }
    return frame->slot < FRAME_SLOTS && checker->slots[frame->slot].is_open &&
                   account_job_frame(&checker->slots[frame->slot], frame)
               ? 0
               : -EBADMSG;
}

void agent_checker_add_ping(struct agent_checker *checker, struct buffer *out)
{
    frame_add(out, FRAME_PING, 0, SLICE(""));
    checker->pongs_due++;
}

void agent_checker_add_disk_limit(struct agent_checker *checker, uint64_t total_max,
                                  uint64_t root_max, uint64_t volume_growth_max, struct buffer *out)
{
    char storage[3 * sizeof(uint64_t) + 1];
    struct buffer payload = BUFFER_IN(storage);

    buffer_add_integer(&payload, total_max, 8);
    buffer_add_integer(&payload, root_max, 8);
    buffer_add_integer(&payload, volume_growth_max, 8);
    frame_add(out, FRAME_DISK_LIMIT, 0, buffer_slice(&payload));
    checker->disk_uses_due++;
}
