#include "microvm/keeper/guest/agent_checker.h"

#include "tests/unit/unit.h"

static int say(struct dialogue *dialogue, enum frame_kind kind, unsigned slot, size_t size)
{
    static const char zeros[FRAME_DATA_MAX + 1];
    CLEANUP(buffer_free) struct buffer bytes = BUFFER_UP_TO(MIB);
    struct frame frame;

    frame_add(&bytes, kind, slot, (struct slice){zeros, size});
    struct slice input = buffer_slice(&bytes);
    return dialogue_next(dialogue, &input, &frame);
}

TEST(an_agent_answers_each_ping_once)
{
    CLEANUP(buffer_free) struct buffer out = BUFFER_UP_TO(KIB);
    struct dialogue dialogue = {0};

    assert_int_equal(say(&dialogue, FRAME_PONG, 0, 0), -EBADMSG);
    dialogue_ping(&dialogue, &out);
    assert_int_equal(say(&dialogue, FRAME_PONG, 0, 1), -EBADMSG);
    assert_ok(say(&dialogue, FRAME_PONG, 0, 0));
    assert_int_equal(say(&dialogue, FRAME_PONG, 0, 0), -EBADMSG);
}

TEST(an_agent_answers_each_disk_limit_once)
{
    CLEANUP(buffer_free) struct buffer out = BUFFER_UP_TO(KIB);
    struct dialogue dialogue = {0};

    assert_int_equal(say(&dialogue, FRAME_DISK_USE, 0, 8), -EBADMSG);
    dialogue_limit_disks(&dialogue, MIB, MIB, 0, &out);
    assert_int_equal(say(&dialogue, FRAME_DISK_USE, 0, 7), -EBADMSG);
    assert_ok(say(&dialogue, FRAME_DISK_USE, 0, 8));
    assert_int_equal(say(&dialogue, FRAME_DISK_USE, 0, 8), -EBADMSG);
}

TEST(output_needs_an_open_command_and_credit)
{
    struct dialogue dialogue = {.slots = {[3] = {.is_open = true}}};

    assert_int_equal(say(&dialogue, FRAME_STDOUT, 2, 1), -EBADMSG);
    assert_int_equal(say(&dialogue, FRAME_STDOUT, 255, 1), -EBADMSG);
    assert_int_equal(say(&dialogue, FRAME_STDOUT, 3, FRAME_DATA_MAX + 1), -EBADMSG);
    assert_int_equal(say(&dialogue, FRAME_START, 3, 1), -EBADMSG);
    for (size_t sent = 0; sent < FRAME_WINDOW; sent += FRAME_DATA_MAX)
        assert_ok(say(&dialogue, FRAME_STDOUT, 3, FRAME_DATA_MAX));
    assert_int_equal(say(&dialogue, FRAME_STDERR, 3, 1), -EBADMSG);
    assert_ok(say(&dialogue, FRAME_EXITED, 3, 3));
    assert_int_equal(say(&dialogue, FRAME_EXITED, 3, 3), -EBADMSG);
}
