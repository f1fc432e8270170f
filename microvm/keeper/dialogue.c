#include "microvm/keeper/dialogue.h"

#include <errno.h>

#include "lib/base/cursor.h"

static bool book(struct account *account, const struct frame *frame)
{
    struct cursor cursor = cursor_over(frame->payload);
    size_t size = frame->payload.size;

    switch (frame->kind) {
    case FRAME_STDOUT:
    case FRAME_STDERR:
        if (size == 0 || size > FRAME_WINDOW - account->output_unpaid)
            return false;
        account->output_unpaid += size;
        return true;
    case FRAME_CREDIT:
        size = cursor_u32(&cursor);
        if (!cursor_done(&cursor) || size < FRAME_CREDIT_MIN || size > account->input_unpaid)
            return false;
        account->input_unpaid -= size;
        return true;
    case FRAME_EXITED:
        if (size != 3 || (uint8_t)frame->payload.data[2] >= TROUBLE_COUNT)
            return false;
        *account = (struct account){0};
        return true;
    default:
        return false;
    }
}

int dialogue_next(struct dialogue *dialogue, struct slice *input, struct frame *frame)
{
    int status = frame_take(input, FRAME_DATA_MAX, frame);

    if (status < 0)
        return status == -EAGAIN ? status : -EBADMSG;
    if (frame->kind == FRAME_PONG && (frame->payload.size == 0 || frame->payload.size == 2) &&
        dialogue->pongs_due > 0) {
        dialogue->pongs_due--;
        return 0;
    }
    return frame->slot < FRAME_SLOTS && dialogue->slots[frame->slot].is_open &&
                   book(&dialogue->slots[frame->slot], frame)
               ? 0
               : -EBADMSG;
}

void dialogue_ping(struct dialogue *dialogue, struct buffer *out)
{
    frame_add(out, FRAME_PING, 0, SLICE(""));
    dialogue->pongs_due++;
}
