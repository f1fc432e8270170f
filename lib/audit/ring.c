#include "lib/audit/ring.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/audit/record.h"
#include "lib/base/file.h"

#define RING_FORMAT 0x31676e6972747370ULL /* "pstring1" */
#define SERIALS_IN_ONE_RUN (1ULL << 36)

enum {
    HEADER_SIZE = 4096,
    DATA_PER_SLOT_AREA = 4, /* the data area is four times the size of the slot area */
    ADDITION_MAX = 64,
};

struct ring_header {
    uint64_t format;
    uint64_t serial;
    _Atomic uint64_t head;
    uint64_t losses;
    _Alignas(64) _Atomic uint64_t tail;
    _Atomic uint32_t wake_requested, is_blocked;
    uint64_t first_unsynced;
};

/* Holds one pending record. */
struct ring_slot {
    _Atomic uint64_t size; /* 0 while free */
    uint64_t time_us;
    char body[RING_PENDING_SIZE_MAX];
};

/* The header of each entry. Entries are 8-byte aligned, so wrapping never splits a member. */
struct ring_frame {
    uint64_t stamp;
    uint64_t time_us;
    uint64_t size;
};

static size_t file_size_for(size_t capacity)
{
    return HEADER_SIZE + capacity / DATA_PER_SLOT_AREA + capacity;
}

static uint64_t entry_size_for(uint64_t body_size)
{
    return sizeof(struct ring_frame) + (body_size + 7) / 8 * 8;
}

int ring_create(int directory, const char *name, size_t capacity)
{
    struct stat file_stat;
    CLEANUP(fd_close) int fd = openat(directory, name, O_RDWR | O_CREAT | O_CLOEXEC, 0600);

    if (fd < 0 || fstat(fd, &file_stat) < 0)
        return errno_code();
    /* Allocate every block before the file is mapped, or a full disk would raise SIGBUS. */
    size_t size = MAX((size_t)file_stat.st_size, file_size_for(capacity));
    int failure = posix_fallocate(fd, 0, (off_t)size);
    return failure ? -failure : fd_take(&fd);
}

int ring_create_discarding(void)
{
    CLEANUP(fd_close) int fd = memfd_create("ring", MFD_CLOEXEC);

    return fd < 0 || ftruncate(fd, (off_t)file_size_for(16 * MIB)) < 0 ? errno_code()
                                                                       : fd_take(&fd);
}

int ring_map(struct ring *ring, int fd)
{
    struct stat file_stat;

    if (fstat(fd, &file_stat) < 0)
        return errno_code();

    size_t size = (size_t)file_stat.st_size;
    size_t slots_size = size < HEADER_SIZE ? 0 : (size - HEADER_SIZE) / (DATA_PER_SLOT_AREA + 1);
    size_t capacity = slots_size * DATA_PER_SLOT_AREA;
    if (capacity < RECORD_SIZE_MAX || (capacity & (capacity - 1)) ||
        file_size_for(capacity) != size)
        return -EBADMSG;

    char *base = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (base == MAP_FAILED)
        return errno_code();

    struct ring_header *header = (void *)base;
    if (header->format != 0 && header->format != RING_FORMAT) {
        munmap(base, size);
        return -ENOTSUP;
    }
    header->format = RING_FORMAT;
    *ring = (struct ring){
        .header = header,
        .slots = (void *)(base + HEADER_SIZE),
        .slot_count = slots_size / sizeof(struct ring_slot),
        .data = base + HEADER_SIZE + slots_size,
        .capacity = capacity,
    };
    return 0;
}

void ring_unmap(struct ring *ring)
{
    if (ring->header)
        munmap(ring->header, file_size_for(ring->capacity));
    *ring = (struct ring){0};
}

static void copy_in(struct ring *ring, uint64_t position, struct slice bytes)
{
    size_t offset = position & (ring->capacity - 1);
    size_t first = MIN(bytes.size, ring->capacity - offset);

    memcpy(ring->data + offset, bytes.data, first);
    memcpy(ring->data, bytes.data + first, bytes.size - first);
}

static void copy_out(const struct ring *ring, uint64_t position, char *out, size_t size)
{
    size_t offset = position & (ring->capacity - 1);
    size_t first = MIN(size, ring->capacity - offset);

    memcpy(out, ring->data + offset, first);
    memcpy(out + first, ring->data, size - first);
}

uint64_t ring_head(const struct ring *ring)
{
    return atomic_load(&ring->header->head);
}

uint64_t ring_tail(const struct ring *ring)
{
    return atomic_load(&ring->header->tail);
}

void ring_copy(const struct ring *from, struct ring *to)
{
    const uint64_t head = ring_head(from), tail = ring_tail(from);
    const size_t size = MIN(head - tail, from->capacity), start = tail & (from->capacity - 1);
    const size_t first = MIN(size, from->capacity - start);

    INVARIANT(from->capacity == to->capacity);
    memcpy(to->data + start, from->data + start, first);
    memcpy(to->data, from->data, size - first);
    for (size_t i = 0; i < from->slot_count && from->slots[i].time_us != 0; i++) {
        const size_t pending_size = MIN(atomic_load(&from->slots[i].size), RING_PENDING_SIZE_MAX);
        memcpy(to->slots[i].body, from->slots[i].body, pending_size);
        to->slots[i].time_us = from->slots[i].time_us;
        atomic_store(&to->slots[i].size, pending_size);
    }
    to->header->serial = from->header->serial;
    to->header->losses = from->header->losses;
    to->header->first_unsynced = from->header->first_unsynced;
    atomic_store(&to->header->tail, tail);
    atomic_store(&to->header->head, head);
}

void ring_retire(struct ring *ring, const struct ring *copy)
{
    for (size_t i = 0; i < ring->slot_count && ring->slots[i].time_us != 0; i++)
        if (atomic_load(&ring->slots[i].size) != 0)
            atomic_store(&ring->slots[i].size, 0);
    ring->header->serial = copy->header->serial + SERIALS_IN_ONE_RUN;
    ring->header->losses = ring->header->first_unsynced = 0;
    ring_advance_tail(ring, ring_head(ring));
}

int ring_sync(const struct ring *ring)
{
    return msync(ring->header, file_size_for(ring->capacity), MS_SYNC) < 0 ? errno_code() : 0;
}

static bool has_room(const struct ring *ring, size_t body_size)
{
    uint64_t used = ring_head(ring) - ring_tail(ring);
    return used <= ring->capacity &&
           ring->reserved + entry_size_for(body_size) <= ring->capacity - used;
}

int ring_write(struct ring *ring, uint64_t time_us, struct slice body)
{
    const struct ring_frame frame = {.time_us = time_us, .size = body.size};
    uint64_t head = ring_head(ring);

    if (!has_room(ring, body.size))
        return -ENOSPC;
    copy_in(ring, head, SLICE_OF_OBJECT(frame));
    copy_in(ring, head + sizeof(frame), body);
    atomic_store(&ring->header->head, head + entry_size_for(body.size));
    return 0;
}

int ring_reserve(struct ring *ring, size_t size)
{
    if (!has_room(ring, size))
        return -ENOSPC;
    ring->reserved += entry_size_for(size);
    return 0;
}

void ring_release(struct ring *ring, size_t size)
{
    INVARIANT(ring->reserved >= entry_size_for(size));
    ring->reserved -= entry_size_for(size);
}

int ring_add_pending(struct ring *ring, uint64_t time_us, struct slice body)
{
    size_t ticket = ring->free_slot_hint;

    while (ticket < ring->slot_count && atomic_load(&ring->slots[ticket].size) != 0)
        ticket++;
    ring->free_slot_hint = ticket;
    if (ticket == ring->slot_count || body.size > RING_PENDING_SIZE_MAX ||
        ring_reserve(ring, body.size + ADDITION_MAX) < 0)
        return -ENOSPC;

    struct ring_slot *slot = &ring->slots[ticket];
    memcpy(slot->body, body.data, body.size);
    slot->time_us = time_us;
    atomic_store(&slot->size, body.size);
    ring->slots_used++;
    return (int)ticket;
}

static void write_pending(struct ring *ring, struct ring_slot *slot, struct slice addition)
{
    char storage[RING_PENDING_SIZE_MAX + ADDITION_MAX];
    struct buffer body = BUFFER_IN(storage);
    size_t size = atomic_load(&slot->size);

    buffer_add(&body, slice_head(SLICE_OF_OBJECT(slot->body), size));
    buffer_add(&body, addition);
    if (ring_write(ring, slot->time_us, buffer_slice(&body)) == 0)
        atomic_store(&slot->size, 0);
}

void ring_complete_pending(struct ring *ring, int ticket, struct slice addition)
{
    struct ring_slot *slot = &ring->slots[ticket];

    INVARIANT(addition.size <= ADDITION_MAX);
    ring_release(ring, atomic_load(&slot->size) + ADDITION_MAX);
    write_pending(ring, slot, addition);
    ring->slots_used--;
    ring->free_slot_hint = MIN(ring->free_slot_hint, (size_t)ticket);
}

void ring_recover(struct ring *ring)
{
    /* Slots are filled from the front, so the first slot that was never used ends the search. */
    for (size_t i = 0; i < ring->slot_count && ring->slots[i].time_us != 0; i++)
        if (atomic_load(&ring->slots[i].size) != 0)
            write_pending(ring, &ring->slots[i], (struct slice){0});
}

bool ring_take_wake_request(struct ring *ring)
{
    return atomic_load(&ring->header->wake_requested) &&
           atomic_exchange(&ring->header->wake_requested, 0);
}

uint64_t ring_next_serial(struct ring *ring)
{
    return ++ring->header->serial;
}

int ring_peek(const struct ring *ring, uint64_t position, uint64_t head, struct ring_entry *entry)
{
    struct ring_frame frame;

    if (head - position > ring->capacity || position % 8 != 0)
        return -EBADMSG;
    copy_out(ring, position, (char *)&frame, sizeof(frame));
    if (frame.size > RECORD_SIZE_MAX || entry_size_for(frame.size) > head - position)
        return -EBADMSG;
    *entry = (struct ring_entry){
        .position = position,
        .next = position + entry_size_for(frame.size),
        .size = frame.size,
        .time_us = frame.time_us,
        .stamp = frame.stamp,
    };
    return 0;
}

void ring_copy_body(const struct ring *ring, const struct ring_entry *entry, struct buffer *body)
{
    char *room = buffer_reserve(body, entry->size);
    if (!room)
        return;
    copy_out(ring, entry->position + sizeof(struct ring_frame), room, entry->size);
    buffer_commit(body, entry->size);
}

void ring_stamp(struct ring *ring, const struct ring_entry *entry, uint64_t seq)
{
    atomic_store(
        (_Atomic uint64_t *)(void *)(ring->data + (entry->position & (ring->capacity - 1))), seq);
}

void ring_advance_tail(struct ring *ring, uint64_t position)
{
    atomic_store(&ring->header->tail, position);
}

void ring_request_wake(struct ring *ring)
{
    atomic_store(&ring->header->wake_requested, 1);
}

uint64_t *ring_losses(struct ring *ring)
{
    return &ring->header->losses;
}

uint64_t *ring_first_unsynced(struct ring *ring)
{
    return &ring->header->first_unsynced;
}

bool ring_is_blocked(const struct ring *ring)
{
    return atomic_load(&ring->header->is_blocked);
}

void ring_set_blocked(struct ring *ring, bool is_blocked)
{
    atomic_store(&ring->header->is_blocked, is_blocked);
}
