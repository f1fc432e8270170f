#include "lib/audit/ring.h"

#include "lib/base/file.h"
#include "tests/unit/unit.h"

static void open_ring(struct ring *ring)
{
    CLEANUP(fd_close) int fd = ring_create(unit_directory(), "test.ring", 256 * KIB);

    *ring = (struct ring){0};
    assert_ok(ring_map(ring, fd));
}

static void take(struct ring *ring, struct buffer *body)
{
    struct ring_entry entry;

    buffer_clear(body);
    assert_ok(ring_peek(ring, ring_tail(ring), ring_head(ring), &entry));
    ring_copy_body(ring, &entry, body);
    ring_advance_tail(ring, entry.next);
}

static struct slice body_for(size_t number, char storage[5000])
{
    memset(storage, (char)number, 5000);
    return (struct slice){storage, 1 + number * 37 % 5000};
}

TEST(records_stay_intact_and_in_order_across_wraparounds)
{
    CLEANUP(buffer_free) struct buffer body = BUFFER_UP_TO(MIB);
    CLEANUP(ring_unmap) struct ring producer, consumer;
    size_t written = 0, read = 0, refused = 0;
    char storage[5000];

    open_ring(&producer);
    open_ring(&consumer);
    while (read < 5000) {
        if (unit_random(5) < 3 || read == written) {
            int status = ring_write(&producer, 1, body_for(written, storage));
            written += status == 0;
            refused += status == -ENOSPC;
        } else {
            take(&consumer, &body);
            assert_true(slice_equal(buffer_slice(&body), body_for(read++, storage)));
        }
    }
    assert_true(refused > 0);
}

TEST(reserved_room_is_there_when_the_ring_is_full)
{
    CLEANUP(ring_unmap) struct ring ring;

    open_ring(&ring);
    assert_ok(ring_reserve(&ring, 5));
    for (size_t count = 0; ring_write(&ring, 1, SLICE("x")) == 0; count++)
        assert_true(count < MIB);
    ring_release(&ring, 5);
    assert_ok(ring_write(&ring, 1, SLICE("close")));
}

TEST(recovery_writes_each_abandoned_pending_record_once)
{
    CLEANUP(buffer_free) struct buffer body = BUFFER_UP_TO(MIB);
    CLEANUP(ring_unmap) struct ring first, second;

    open_ring(&first);
    assert_true(ring_add_pending(&first, 1, SLICE("left")) >= 0);
    ring_complete_pending(&first, ring_add_pending(&first, 1, SLICE("done")), SLICE(" 200"));
    open_ring(&second);
    ring_recover(&second);
    ring_recover(&second);
    take(&second, &body);
    assert_buffer(&body, "done 200");
    take(&second, &body);
    assert_buffer(&body, "left");
    assert_int_equal(ring_tail(&second), ring_head(&second));
}
