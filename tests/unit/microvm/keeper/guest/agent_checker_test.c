#include "microvm/keeper/guest/agent_checker.h"

#include "tests/unit/unit.h"

static int receive_frame(struct agent_checker *checker, enum frame_kind kind, unsigned slot,
                         size_t size)
{
    static const char zeros[FRAME_DATA_MAX + 1];
    CLEANUP(buffer_free) struct buffer bytes = BUFFER_UP_TO(MIB);
    struct agent_frame frame;

    frame_add(&bytes, kind, slot, (struct slice){zeros, size});
    struct slice input = buffer_slice(&bytes);
    return agent_checker_next_frame(checker, &input, &frame);
}

TEST(an_agent_answers_each_ping_once)
{
    CLEANUP(buffer_free) struct buffer out = BUFFER_UP_TO(KIB);
    struct agent_checker checker = {0};

    assert_int_equal(receive_frame(&checker, FRAME_PONG, 0, 0), -EBADMSG);
    agent_checker_add_ping(&checker, &out);
    assert_int_equal(receive_frame(&checker, FRAME_PONG, 0, 1), -EBADMSG);
    assert_ok(receive_frame(&checker, FRAME_PONG, 0, 0));
    assert_int_equal(receive_frame(&checker, FRAME_PONG, 0, 0), -EBADMSG);
}

TEST(an_agent_answers_each_disk_limit_once)
{
    CLEANUP(buffer_free) struct buffer out = BUFFER_UP_TO(KIB);
    struct agent_checker checker = {0};

    assert_int_equal(receive_frame(&checker, FRAME_DISK_USE, 0, 8), -EBADMSG);
    agent_checker_add_disk_limit(&checker, MIB, MIB, 0, &out);
    assert_int_equal(receive_frame(&checker, FRAME_DISK_USE, 0, 7), -EBADMSG);
    assert_ok(receive_frame(&checker, FRAME_DISK_USE, 0, 8));
    assert_int_equal(receive_frame(&checker, FRAME_DISK_USE, 0, 8), -EBADMSG);
}

TEST(output_needs_an_open_command_and_credit)
{
    struct agent_checker checker = {.slots = {[3] = {.is_open = true}}};

    assert_int_equal(receive_frame(&checker, FRAME_STDOUT, 2, 1), -EBADMSG);
    assert_int_equal(receive_frame(&checker, FRAME_STDOUT, 255, 1), -EBADMSG);
    assert_int_equal(receive_frame(&checker, FRAME_STDOUT, 3, FRAME_DATA_MAX + 1), -EBADMSG);
    assert_int_equal(receive_frame(&checker, FRAME_START, 3, 1), -EBADMSG);
    for (size_t sent = 0; sent < FRAME_WINDOW; sent += FRAME_DATA_MAX)
        assert_ok(receive_frame(&checker, FRAME_STDOUT, 3, FRAME_DATA_MAX));
    assert_int_equal(receive_frame(&checker, FRAME_STDERR, 3, 1), -EBADMSG);
    assert_ok(receive_frame(&checker, FRAME_EXITED, 3, 3));
    assert_int_equal(receive_frame(&checker, FRAME_EXITED, 3, 3), -EBADMSG);
}
