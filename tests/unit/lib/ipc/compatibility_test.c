/* Keepers outlive an upgrade, and agents live on in snapshots. So these numbers never change. */
#include "lib/ipc/message.h"
#include "microvm/protocol/frame.h"
#include "tests/unit/unit.h"

TEST(keeper_messages_keep_their_numbers_and_sizes)
{
    static const size_t sizes[] = {672, 8, 800, 312, 12};

    assert_int_equal(MESSAGE_VM_LOAD + 1, ARRAY_SIZE(sizes));
    for (enum message_type type = 0; type <= MESSAGE_VM_LOAD; type++)
        assert_int_equal(message_body_size(type), sizes[type]);
    assert_int_equal(REASON_BUCKET_CORRUPT, 102);
}

TEST(agent_frames_keep_their_numbers)
{
    assert_int_equal(FRAME_CREDIT, 5);
    assert_int_equal(FRAME_DEMOTE, 22);
}
