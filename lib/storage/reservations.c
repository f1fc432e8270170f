#include "lib/storage/reservations.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <sys/mman.h>

#include "lib/base/clock.h"
#include "lib/base/error.h"

#define AMOUNT_MAX (GIB * MIB / 4) /* so that no sum overflows */

enum {
    SLOTS = 1 << 14,
    LIFETIME_MS = 60000,
};

/* Keepers outlive an upgrade and go on using this table, so its layout must not change. */
struct reservations_file {
    _Atomic uint64_t slots_in_use; /* no entry from this index on has ever been set */
    struct reservation_entry {
        _Atomic uint64_t unwritten, headroom, expires_ms;
    } entries[SLOTS];
};

int reservations_allocate(int fd)
{
    return -posix_fallocate(fd, 0, sizeof(struct reservations_file));
}

int reservations_map(struct reservations *reservations, int fd)
{
    const bool is_writable = (fcntl(fd, F_GETFL) & O_ACCMODE) == O_RDWR;
    void *mapping = mmap(NULL, sizeof(struct reservations_file),
                         is_writable ? PROT_READ | PROT_WRITE : PROT_READ, MAP_SHARED, fd, 0);

    if (mapping == MAP_FAILED)
        return errno_code();
    reservations->file = mapping;
    return 0;
}

void reservations_set(const struct reservations *reservations, uint32_t slot,
                      struct reservation reservation)
{
    struct reservations_file *file = reservations->file;

    if (!file || slot >= SLOTS)
        return;
    for (uint64_t seen = file->slots_in_use; seen <= slot;)
        if (atomic_compare_exchange_weak(&file->slots_in_use, &seen, slot + 1))
            break;
    /* Headroom turns into unwritten data. Store that first, so that no reader misses both. */
    file->entries[slot].expires_ms = clock_now_ms() + LIFETIME_MS;
    file->entries[slot].unwritten = reservation.unwritten;
    file->entries[slot].headroom = reservation.headroom;
}

struct reservation reservations_sum(const struct reservations *reservations, uint32_t except_slot)
{
    const uint64_t in_use = reservations->file ? reservations->file->slots_in_use : 0;
    const uint64_t now_ms = clock_now_ms();
    struct reservation sum = {0};

    for (uint32_t slot = 0; slot < MIN(in_use, (uint64_t)SLOTS); slot++) {
        const struct reservation_entry *entry = &reservations->file->entries[slot];
        if (slot == except_slot || entry->expires_ms < now_ms)
            continue;
        const uint64_t headroom = entry->headroom;
        const uint64_t unwritten = entry->unwritten;
        sum.headroom += MIN(headroom, AMOUNT_MAX);
        sum.unwritten += MIN(unwritten, AMOUNT_MAX);
    }
    return sum;
}

struct disk_space reservations_measure_unreserved(const struct reservations *reservations, int fd)
{
    const struct reservation reserved = reservations_sum(reservations, 0);
    struct disk_space space = space_measure(fd);

    space.available -= MIN(reserved.unwritten + reserved.headroom, space.available);
    return space;
}
