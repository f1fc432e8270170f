/* Data that a compromised worker can write for another: a message, a ring, an address map. */
#include <unistd.h>

#include "lib/audit/record.h"
#include "lib/audit/ring.h"
#include "lib/base/cursor.h"
#include "lib/dns/address_map.h"
#include "lib/ipc/message.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/scratch.h"

#define RING_SIZE (256 * KIB)

/* Its body is repeated to fill the message, so that no string ends by itself. */
static void read_as_message(struct cursor *cursor)
{
    static struct message message;
    const enum role sender = cursor_u8(cursor) % ROLE_COUNT;
    const struct slice body = cursor->rest;

    message.type = cursor_u16(cursor) % MESSAGE_TYPE_COUNT;
    for (size_t i = 0; body.size > 0 && i < message_body_size(message.type); i++)
        ((char *)&message.body)[i] = body.data[i % body.size];
    if (message_validate(&message, message_body_size(message.type), sender) &&
        message.type == MESSAGE_PACKAGE_REQUEST)
        INVARIANT(memchr(message.body.package_request.path, 0,
                         sizeof(message.body.package_request.path)));
}

/* Pieces of the input, each at the offset that comes before it. */
static void overwrite_parts(int file, struct cursor *cursor)
{
    const size_t size = (size_t)lseek(file, 0, SEEK_END);

    while (cursor_more(cursor)) {
        const size_t offset = cursor_integer(cursor, 3) % size;
        const struct slice piece = slice_head(cursor_prefixed(cursor, 1), size - offset);
        INVARIANT(piece.size == 0 || pwrite(file, piece.data, piece.size, (off_t)offset) > 0);
    }
}

static void read_as_ring(struct cursor *cursor)
{
    CLEANUP(fd_close) int file = ring_create(scratch_directory(), "ring", RING_SIZE);
    CLEANUP(buffer_free) struct buffer body = BUFFER_UP_TO(RECORD_SIZE_MAX);
    struct ring_entry entry;
    struct ring ring;

    unlinkat(scratch_directory(), "ring", 0);
    INVARIANT(ring_map(&ring, file) == 0 && ring_write(&ring, 1, SLICE("record")) == 0 &&
              ring_add_pending(&ring, 2, SLICE("parked")) >= 0);
    overwrite_parts(file, cursor);
    ring_recover(&ring);
    for (uint64_t at = ring_tail(&ring), head = ring_head(&ring), count = 0;
         count < 100 && at < head && ring_peek(&ring, at, head, &entry) == 0;
         at = entry.next, count++) {
        INVARIANT(entry.next > at && entry.next <= head);
        buffer_clear(&body);
        ring_copy_body(&ring, &entry, &body);
        ring_stamp(&ring, &entry, 1);
    }
    ring_unmap(&ring);
}

static void read_as_address_map(struct cursor *cursor)
{
    CLEANUP(address_map_close)
    struct address_map writer = {scratch_directory(), "ledger", .file = NULL};
    CLEANUP(address_map_close) struct address_map reader = writer;
    struct hostname name, checked;

    INVARIANT(hostname_parse(SLICE("ok.test"), &name) == 0 &&
              address_map_bind(&writer, 7, &name, ADDRESS_USE_INSPECTED) == 0);

    CLEANUP(fd_close) int file = openat(scratch_directory(), "ledger", O_RDWR | O_CLOEXEC);
    overwrite_parts(file, cursor);
    for (uint32_t address = 0; address < 8; address++)
        if (address_map_find(&reader, address, &name) >= 0)
            INVARIANT(hostname_parse(hostname_slice(&name), &checked) == 0);
    unlinkat(scratch_directory(), "ledger", 0);
}

static void fuzz_one(struct slice input)
{
    static void (*const readers[])(struct cursor *) = {read_as_message, read_as_ring,
                                                       read_as_address_map};
    struct cursor cursor = cursor_over(input);

    readers[cursor_u8(&cursor) % ARRAY_SIZE(readers)](&cursor);
}
