#include "microvm/protocol/frame.h"

#include <errno.h>

#include "lib/base/cursor.h"

int frame_take(struct slice *input, size_t payload_max, struct agent_frame *frame)
{
    struct cursor cursor = cursor_over(*input);
    uint8_t kind = cursor_u8(&cursor);
    uint8_t slot = cursor_u8(&cursor);
    uint32_t size = cursor_u32(&cursor);
    struct slice payload = cursor_bytes(&cursor, size);

    if (size > payload_max)
        return -EMSGSIZE;
    if (cursor.failed)
        return -EAGAIN;
    *frame = (struct agent_frame){kind, slot, payload};
    *input = cursor.rest;
    return 0;
}

void frame_add(struct buffer *out, enum frame_kind kind, unsigned slot, struct slice payload)
{
    buffer_add_integer(out, kind, 1);
    buffer_add_integer(out, slot, 1);
    buffer_add_prefixed(out, payload, 4);
}

void frame_add_number(struct buffer *out, enum frame_kind kind, unsigned slot, uint64_t number,
                      size_t width)
{
    char storage[sizeof(number)];
    struct buffer payload = BUFFER_IN(storage);

    buffer_add_integer(&payload, number, width);
    frame_add(out, kind, slot, buffer_slice(&payload));
}
