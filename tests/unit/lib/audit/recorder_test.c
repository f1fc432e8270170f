#include "lib/audit/recorder.h"

#include "lib/base/file.h"
#include "tests/unit/unit.h"

enum {
    LAST_SIZE = 200
};

static void open_recorder(struct recorder *recorder, struct record *record)
{
    static const uint32_t drops_when_full = false;
    CLEANUP(fd_close) int file = ring_create(unit_directory(), "test.ring", MIB);

    assert_ok(recorder_open(recorder, loop_new(), file, -1, &drops_when_full));
    record_begin(record, RECORD_CONNECT, NULL);
}

static void close_recorder(struct recorder *recorder)
{
    timer_stop(&recorder->window);
    event_base_free(event_get_base(&recorder->window.event));
    ring_unmap(&recorder->ring);
}

TEST(open_connections_of_one_sandbox_leave_ring_space_for_others)
{
    CLEANUP(close_recorder) struct recorder recorder;
    struct record record;
    size_t open_count = 0;

    open_recorder(&recorder, &record);
    for (; recorder_write_first(&recorder, &record, LAST_SIZE, open_count) > 0; open_count++)
        ring_advance_tail(&recorder.ring, ring_head(&recorder.ring));
    assert_in_range(open_count * LAST_SIZE, MIB / 3, MIB / 2);
    for (size_t few = 0; few < 50; few++)
        assert_int_equal(recorder_write_first(&recorder, &record, LAST_SIZE, few), LAST_SIZE);
}

TEST(slow_requests_of_one_sandbox_leave_pending_slots_for_others)
{
    CLEANUP(close_recorder) struct recorder recorder;
    struct record record;

    open_recorder(&recorder, &record);
    for (size_t open_count = 0; open_count < recorder.ring.slot_count; open_count++)
        assert_true(recorder_write_pending(&recorder, &record, open_count) >= 0);

    const uint64_t head = ring_head(&recorder.ring);
    const int ticket = recorder_write_pending(&recorder, &record, 0);
    assert_int_equal(ring_head(&recorder.ring), head);
    recorder_complete(&recorder, ticket, &(struct http_outcome){.status = 200});
    assert_true(ring_head(&recorder.ring) > head);
    assert_int_equal(recorder.ring.slots_used, recorder.ring.slot_count / 2);
}
