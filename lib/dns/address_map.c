#include "lib/dns/address_map.h"

#include <fcntl.h>
#include <sched.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "lib/base/file.h"
#include "lib/base/hash.h"

enum {
    ADDRESS_MAP_FORMAT = 1,
    GROWTH_ENTRIES = 32, /* the file grows by this many at a time */
    READ_TRIES = 100,
};

struct address_map_entry {
    _Atomic uint32_t version;
    uint32_t address;
    uint64_t last_used; /* the file's `clock` when the address was last handed out */
    uint8_t use : 7;    /* enum address_use */
    bool is_shared : 1; /* the address has been given out for more than one name */
    struct hostname name;
};

struct address_map_file {
    uint32_t format;
    _Atomic uint32_t count;
    uint64_t clock;
    uint32_t addresses[ADDRESS_MAP_ENTRIES_MAX]; /* a dense copy, for a fast search */
    struct address_map_entry entries[ADDRESS_MAP_ENTRIES_MAX];
};

/* Allocates the blocks in advance, so that a full disk gives an error instead of SIGBUS. */
static int open_with_capacity(const struct address_map *map, size_t entries)
{
    size_t size =
        offsetof(struct address_map_file, entries) + entries * sizeof(struct address_map_entry);
    CLEANUP(fd_close)
    int fd = openat(map->directory, map->id, O_RDWR | O_CREAT | O_CLOEXEC, 0640);
    if (fd < 0)
        return errno_code();

    int failure = posix_fallocate(fd, 0, (off_t)size);
    return failure ? -failure : fd_take(&fd);
}

static int map_file(struct address_map *map, bool writable)
{
    struct stat info;

    if (map->file && (map->is_writable || !writable))
        return 0;
    address_map_close(map);

    CLEANUP(fd_close)
    int fd = writable ? open_with_capacity(map, GROWTH_ENTRIES)
                      : openat(map->directory, map->id, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return writable ? fd : errno_code();
    if (fstat(fd, &info) < 0 || (size_t)info.st_size < offsetof(struct address_map_file, entries))
        return -ENOENT;

    struct address_map_file *file =
        mmap(NULL, sizeof(*file), PROT_READ | (writable ? PROT_WRITE : 0), MAP_SHARED, fd, 0);
    if (file == MAP_FAILED)
        return errno_code();
    map->file = file;
    map->is_writable = writable;
    if (writable && file->format != ADDRESS_MAP_FORMAT) {
        atomic_store(&file->count, 0);
        file->format = ADDRESS_MAP_FORMAT;
    }
    return 0;
}

void address_map_close(struct address_map *map)
{
    if (map->file)
        munmap(map->file, sizeof(*map->file));
    map->file = NULL;
    map->capacity = 0;
}

/*
 * After a power cut the file can be shorter than `count`, and reading past its end raises SIGBUS.
 */
static size_t count_entries(struct address_map *map)
{
    const size_t count = MIN(atomic_load(&map->file->count), (uint32_t)ADDRESS_MAP_ENTRIES_MAX);
    const size_t start = offsetof(struct address_map_file, entries);
    struct stat info;

    if (count > map->capacity && fstatat(map->directory, map->id, &info, 0) == 0)
        map->capacity =
            (MAX((size_t)info.st_size, start) - start) / sizeof(struct address_map_entry);
    return MIN(count, map->capacity);
}

static struct address_map_entry *find_entry(struct address_map *map, uint32_t address)
{
    const size_t count = count_entries(map);

    for (size_t i = 0; i < count; i++)
        if (map->file->addresses[i] == address)
            return &map->file->entries[i];
    return NULL;
}

static bool is_consistent(const struct address_map_entry *entry)
{
    return atomic_load(&entry->version) % 2 == 0;
}

static bool is_exclusive(const struct address_map_entry *entry)
{
    return entry->use == ADDRESS_USE_EXCLUSIVE;
}

/* The least recently used entry. Exclusive entries go last, because connections depend on them. */
static struct address_map_entry *choose_entry_to_evict(struct address_map_file *file)
{
    struct address_map_entry *oldest = file->entries;

    for (struct address_map_entry *entry = oldest; entry < file->entries + ADDRESS_MAP_ENTRIES_MAX;
         entry++)
        if (is_exclusive(entry) != is_exclusive(oldest) ? is_exclusive(oldest)
                                                        : entry->last_used < oldest->last_used)
            oldest = entry;
    return oldest;
}

static int write_entry(struct address_map *map, struct address_map_entry *entry, uint32_t address,
                       const struct hostname *name, enum address_use use)
{
    struct address_map_file *file = map->file;
    const bool is_shared = entry && is_consistent(entry);
    size_t count = count_entries(map);

    if (!entry && count < ADDRESS_MAP_ENTRIES_MAX && count >= map->capacity) {
        CLEANUP(fd_close)
        int fd =
            open_with_capacity(map, MIN(count + GROWTH_ENTRIES, (size_t)ADDRESS_MAP_ENTRIES_MAX));
        if (fd < 0)
            return fd;
    }
    if (!entry)
        entry =
            count < ADDRESS_MAP_ENTRIES_MAX ? &file->entries[count] : choose_entry_to_evict(file);

    size_t index = (size_t)(entry - file->entries);
    uint32_t odd = atomic_load(&entry->version) | 1;
    atomic_store_explicit(&entry->version, odd, memory_order_relaxed);
    atomic_thread_fence(memory_order_release);
    entry->address = file->addresses[index] = address;
    entry->use = use;
    entry->is_shared = is_shared;
    entry->name.length = name->length;
    memcpy(entry->name.text, name->text, name->length);
    entry->last_used = ++file->clock;
    atomic_store_explicit(&entry->version, odd + 1, memory_order_release);
    if (index == count)
        atomic_store(&file->count, (uint32_t)count + 1);
    return 0;
}

/* Returns a descriptor, which holds the lock until it is closed. */
static int lock_file(const struct address_map *map)
{
    CLEANUP(fd_close) int fd = openat(map->directory, map->id, O_RDWR | O_CREAT | O_CLOEXEC, 0640);

    if (fd < 0 || fcntl(fd, F_OFD_SETLKW, &(struct flock){.l_type = F_WRLCK}) < 0)
        return errno_code();
    return fd_take(&fd);
}

int address_map_bind(struct address_map *map, uint32_t address, const struct hostname *name,
                     enum address_use use)
{
    CLEANUP(fd_close) int lock = -1;

    if (map->has_other_writers && (lock = lock_file(map)) < 0)
        return lock;

    int status = map_file(map, true);
    if (status < 0)
        return status;

    struct address_map_entry *entry = find_entry(map, address);
    if (!entry || !is_consistent(entry))
        return write_entry(map, entry, address, name, use);

    const bool is_same_name = hostname_equal(&entry->name, name);
    const bool can_share = entry->use == use && use != ADDRESS_USE_EXCLUSIVE;
    if (!can_share && (!is_same_name || entry->is_shared))
        return -EBUSY;
    if (!is_same_name)
        return write_entry(map, entry, address, name, use);
    entry->use = use;
    entry->last_used = ++map->file->clock;
    return 0;
}

int address_map_bind_stand_in(struct address_map *map, struct ipv4_range range,
                              const struct hostname *name, uint32_t *address)
{
    /* Probing starts at the name's hash, so a name gets the same stand-in again after eviction. */
    for (uint64_t step = hash_stable(hostname_slice(name), 0);; step++) {
        uint32_t candidate = range.first + (uint32_t)(step % range.size);
        if ((candidate & 0xff) == 0 || (candidate & 0xff) == 0xff)
            continue;

        int status = address_map_bind(map, candidate, name, ADDRESS_USE_EXCLUSIVE);
        if (status == 0)
            *address = candidate;
        if (status != -EBUSY)
            return status;
    }
}

int address_map_find(struct address_map *map, uint32_t address, struct hostname *name)
{
    int status = map_file(map, false);
    if (status < 0)
        return status;

    for (unsigned tries = 0; tries < READ_TRIES; tries++) {
        const struct address_map_entry *entry = find_entry(map, address);
        if (!entry)
            break;

        uint32_t version = atomic_load(&entry->version);
        struct hostname copy = entry->name;
        const bool same_address = entry->address == address, is_shared = entry->is_shared;
        atomic_thread_fence(memory_order_acquire);
        if (version % 2 == 0 && version == atomic_load(&entry->version) && same_address)
            return hostname_parse(hostname_slice(&copy), name) < 0 ? -ENOENT : is_shared;
        sched_yield();
    }
    return -ENOENT;
}
