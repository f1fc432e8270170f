#include "lib/worker/counters.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "lib/base/hash.h"
#include "lib/base/text.h"

enum {
    FIRST_TABLE_SLOTS = 512,
    NAME_INTERVAL_MS = 1000 / COUNTERS_NAMES_PER_SECOND,
};

/* The total slots of the hash table that holds name number `number` and of all tables before it. */
static size_t slots_through(uint64_t number)
{
    size_t total = FIRST_TABLE_SLOTS;

    while (total / 2 <= number)
        total = 2 * total + FIRST_TABLE_SLOTS;
    return total;
}

static size_t size_for(uint64_t names)
{
    return sizeof(struct counters_file) +
           (names > 0 ? slots_through(names - 1) * sizeof(uint64_t) : 0);
}

/* A policy that allows every host has no default limit on names, and so needs no room for any. */
uint32_t counters_names_needed(const struct eval_context *policy_context)
{
    return (uint32_t)eval_limit(
        policy_context, LIMIT_NAMES,
        policy_context->layers[LAYER_OWN]->has_wildcards ? POLICY_DEFAULT_NAMES : 0);
}

int counters_create(int directory, uint32_t names)
{
    CLEANUP(fd_close)
    int fd = openat(directory, COUNTERS_FILE, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
    int failure =
        fd < 0 ? errno : posix_fallocate(fd, 0, (off_t)size_for(MIN(names, POLICY_NAMES_MAX)));

    return failure ? -failure : fd_take(&fd);
}

int counters_copy(int from, int to)
{
    uint64_t count = 0;

    ignore_result(pread(from, &count, sizeof(count), offsetof(struct counters_file, name_count)));

    const size_t size = size_for(MIN(count, (uint64_t)POLICY_NAMES_MAX));
    CLEANUP(buffer_free) struct buffer both = BUFFER_UP_TO(2 * size);
    char *wanted = buffer_reserve(&both, 2 * size);
    if (!wanted)
        return -ENOMEM;

    char *present = wanted + size;
    memset(wanted, 0, size);
    if (pread(from, wanted, size, 0) < 0)
        return errno_code();
    if (pread(to, present, size, 0) == (ssize_t)size && memcmp(wanted, present, size) == 0)
        return 0;
    return pwrite(to, wanted, size, 0) == (ssize_t)size ? 0 : -ENOSPC;
}

int counters_map(struct counters *counters, int fd)
{
    struct stat info;
    uint64_t unset = 0;

    if (fstat(fd, &info) < 0 || (size_t)info.st_size < sizeof(struct counters_file))
        return -EBADF;
    counters->size = MIN((size_t)info.st_size, size_for(POLICY_NAMES_MAX));
    if (counters->file)
        return 0;

    void *mapping =
        mmap(NULL, size_for(POLICY_NAMES_MAX), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (mapping == MAP_FAILED)
        return errno_code();
    /* Turn off read-ahead, or the first access would read in the whole file. */
    madvise(mapping, size_for(POLICY_NAMES_MAX), MADV_RANDOM);
    counters->file = mapping;
    atomic_compare_exchange_strong(&counters->file->seed, &unset, (random_number() | 2) & ~1ULL);
    return 0;
}

void counters_unmap(struct counters *counters)
{
    if (counters->file)
        munmap(counters->file, size_for(POLICY_NAMES_MAX));
    counters->file = NULL;
}

/* Looks for a hash in the table that ends at slot `end`. With `adding`, inserts it if absent. */
static bool probe(struct counters_file *file, size_t end, uint64_t hash, bool adding)
{
    size_t slots = (end + FIRST_TABLE_SLOTS) / 2;

    for (size_t i = 0; i < slots; i++) {
        _Atomic uint64_t *slot = &file->names[end - slots + ((hash >> 1) + i) % slots];
        uint64_t seen = atomic_load(slot);
        if (seen == hash ||
            (seen == 0 && adding && atomic_compare_exchange_strong(slot, &seen, hash)))
            return true;
        if (seen == 0)
            break;
    }
    return false;
}

static bool contains_name(const struct counters *counters, uint64_t hash)
{
    uint64_t count = MIN(atomic_load(&counters->file->name_count), (uint64_t)POLICY_NAMES_MAX);
    size_t last = count > 0 && size_for(count) <= counters->size ? slots_through(count - 1) : 0;

    for (size_t end = FIRST_TABLE_SLOTS; end <= last; end = 2 * end + FIRST_TABLE_SLOTS)
        if (probe(counters->file, end, hash, false))
            return true;
    return false;
}

/*
 * Takes a token from the rate limit on names. A stored time that lies beyond the burst is from
 * before the host rebooted, and is ignored.
 */
static bool take_rate_token(struct counters_file *file)
{
    const uint64_t now_ms = clock_now_ms(),
                   horizon_ms = now_ms + (uint64_t)COUNTERS_NAME_BURST * NAME_INTERVAL_MS;
    uint64_t seen = atomic_load(&file->name_clock_ms), next;

    do {
        next =
            (seen > horizon_ms + NAME_INTERVAL_MS ? now_ms : MAX(seen, now_ms)) + NAME_INTERVAL_MS;
        if (next > horizon_ms)
            return false;
    } while (!atomic_compare_exchange_weak(&file->name_clock_ms, &seen, next));
    return true;
}

/* Allocates the next table. The file is sparse, and a write with no room would raise SIGBUS. */
static bool allocate_table_for(const struct counters *counters, uint64_t count)
{
    return size_for(count + 1) == size_for(count) ||
           madvise(counters->file, size_for(count + 1), MADV_POPULATE_WRITE) == 0;
}

/* Never zero, which marks a free slot. */
static uint64_t hash_name(uint64_t seed, const struct hostname *name)
{
    /* Release 0.1.0 stored an odd seed, and the names in such a file have the older hash. */
    if (seed % 2 == 1)
        return hash_stable(hostname_slice(name), seed) | 1;
    return hash_keyed(&(struct hash_key){{seed, seed}}, hostname_slice(name)) | 1;
}

enum reason counters_admit_name(struct counters *counters,
                                const struct eval_context *policy_context,
                                const struct decision *decision, const struct hostname *name,
                                bool asks_upstream)
{
    struct counters_file *file = counters->file;
    uint64_t limit = eval_limit(policy_context, LIMIT_NAMES,
                                decision->by_star ? UNLIMITED : POLICY_DEFAULT_NAMES);

    if (!decision->by_wildcard || limit == UNLIMITED)
        return REASON_NONE;

    uint64_t hash = hash_name(atomic_load(&file->seed), name);
    uint64_t count = atomic_load(&file->name_count);
    if (contains_name(counters, hash))
        return !asks_upstream || take_rate_token(file) ? REASON_NONE : REASON_NAME_RATE;
    if (count < limit && !take_rate_token(file))
        return REASON_NAME_RATE;
    do {
        if (count >= limit || size_for(count + 1) > counters->size)
            return REASON_NAME_LIMIT;
        if (!allocate_table_for(counters, count))
            return REASON_BUSY;
    } while (!atomic_compare_exchange_weak(&file->name_count, &count, count + 1));
    probe(file, slots_through(count), hash, true);
    return REASON_NONE;
}

bool counters_admit_package(struct counters *counters, uint64_t size, uint64_t most)
{
    uint64_t total = counters->file->package_bytes;

    while (size <= most - MIN(total, most))
        if (atomic_compare_exchange_weak(&counters->file->package_bytes, &total, total + size))
            return true;
    return false;
}

void counters_add_denial(struct counters *counters, bool by_resolver,
                         const struct decision *decision, const struct authority *target)
{
    struct counters_denial *all = counters->file->denials[by_resolver], *chosen = all;

    for (struct counters_denial *each = all; each < all + COUNTERS_DENIALS; each++) {
        if (memcmp(&each->target.name, &target->name, 1U + target->name.length) == 0 &&
            each->target.port == target->port &&
            (target->name.length > 0 || address_equal(&each->target.address, &target->address))) {
            chosen = each;
            break;
        }
        if (each->time_us < chosen->time_us)
            chosen = each;
    }
    *chosen = (struct counters_denial){clock_wall_us(), decision->reason, *target, ""};
    TEXT_COPY(chosen->registry, slice_of(decision->unlisted));
}
