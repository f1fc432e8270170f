#include "lib/dns/ledger.h"

#include <fcntl.h>
#include <sched.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "lib/base/file.h"
#include "lib/base/hash.h"
#include "lib/net/guard.h"

enum {
    LEDGER_FORMAT = 1,
    GROWTH = 32, /* entries at a time */
    READ_TRIES = 100,
};

struct ledger_entry {
    _Atomic uint32_t version;
    uint32_t address;
    uint64_t given; /* the file's clock when it was last given out */
    uint8_t exclusive;
    struct name name;
};

struct ledger_file {
    uint32_t format;
    _Atomic uint32_t count;
    uint64_t clock;
    uint32_t addresses[LEDGER_ENTRIES_MAX]; /* side by side, for a quick search */
    struct ledger_entry entries[LEDGER_ENTRIES_MAX];
};

/* Blocks are allocated before they are touched, so a full disk is an error and not SIGBUS. */
static int open_with_room(const struct ledger *ledger, size_t entries)
{
    size_t size = offsetof(struct ledger_file, entries) + entries * sizeof(struct ledger_entry);
    CLEANUP(fd_close)
    int fd = openat(ledger->directory, ledger->id, O_RDWR | O_CREAT | O_CLOEXEC, 0640);
    if (fd < 0)
        return errno_code();

    int failure = posix_fallocate(fd, 0, (off_t)size);
    return failure ? -failure : fd_take(&fd);
}

static int map_file(struct ledger *ledger, bool writable)
{
    struct stat facts;

    if (ledger->file && (ledger->is_writable || !writable))
        return 0;
    ledger_close(ledger);

    CLEANUP(fd_close)
    int fd = writable ? open_with_room(ledger, GROWTH)
                      : openat(ledger->directory, ledger->id, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return writable ? fd : errno_code();
    if (fstat(fd, &facts) < 0 || (size_t)facts.st_size < offsetof(struct ledger_file, entries))
        return -ENOENT;

    struct ledger_file *file =
        mmap(NULL, sizeof(*file), PROT_READ | (writable ? PROT_WRITE : 0), MAP_SHARED, fd, 0);
    if (file == MAP_FAILED)
        return errno_code();
    ledger->file = file;
    ledger->is_writable = writable;
    if (writable && file->format != LEDGER_FORMAT) {
        atomic_store(&file->count, 0);
        file->format = LEDGER_FORMAT;
    }
    return 0;
}

void ledger_close(struct ledger *ledger)
{
    if (ledger->file)
        munmap(ledger->file, sizeof(*ledger->file));
    ledger->file = NULL;
    ledger->room = 0;
}

/* A power cut can leave the file shorter than its count says, and reading past it is SIGBUS. */
static size_t count_entries(struct ledger *ledger)
{
    const size_t count = MIN(atomic_load(&ledger->file->count), (uint32_t)LEDGER_ENTRIES_MAX);
    const size_t start = offsetof(struct ledger_file, entries);
    struct stat facts;

    if (count > ledger->room && fstatat(ledger->directory, ledger->id, &facts, 0) == 0)
        ledger->room = (MAX((size_t)facts.st_size, start) - start) / sizeof(struct ledger_entry);
    return MIN(count, ledger->room);
}

static struct ledger_entry *search(struct ledger *ledger, uint32_t address)
{
    const size_t count = count_entries(ledger);

    for (size_t i = 0; i < count; i++)
        if (ledger->file->addresses[i] == address)
            return &ledger->file->entries[i];
    return NULL;
}

static bool is_whole(const struct ledger_entry *entry)
{
    return atomic_load(&entry->version) % 2 == 0;
}

/* An entry that nothing depends on goes before an exclusive one. */
static struct ledger_entry *choose_victim(struct ledger_file *file)
{
    struct ledger_entry *victim = file->entries;

    for (struct ledger_entry *entry = victim; entry < file->entries + LEDGER_ENTRIES_MAX; entry++)
        if (entry->exclusive != victim->exclusive ? victim->exclusive
                                                  : entry->given < victim->given)
            victim = entry;
    return victim;
}

static int write_entry(struct ledger *ledger, struct ledger_entry *entry, uint32_t address,
                       const struct name *name, bool exclusive)
{
    struct ledger_file *file = ledger->file;
    size_t count = count_entries(ledger);

    if (!entry && count < LEDGER_ENTRIES_MAX && count >= ledger->room) {
        CLEANUP(fd_close)
        int fd = open_with_room(ledger, MIN(count + GROWTH, (size_t)LEDGER_ENTRIES_MAX));
        if (fd < 0)
            return fd;
    }
    if (!entry)
        entry = count < LEDGER_ENTRIES_MAX ? &file->entries[count] : choose_victim(file);

    size_t index = (size_t)(entry - file->entries);
    uint32_t odd = atomic_load(&entry->version) | 1;
    atomic_store_explicit(&entry->version, odd, memory_order_relaxed);
    atomic_thread_fence(memory_order_release);
    entry->address = file->addresses[index] = address;
    entry->exclusive = exclusive;
    entry->name.length = name->length;
    memcpy(entry->name.text, name->text, name->length);
    entry->given = ++file->clock;
    atomic_store_explicit(&entry->version, odd + 1, memory_order_release);
    if (index == count)
        atomic_store(&file->count, (uint32_t)count + 1);
    return 0;
}

int ledger_bind(struct ledger *ledger, uint32_t address, const struct name *name, bool exclusive)
{
    int status = map_file(ledger, true);
    if (status < 0)
        return status;

    struct ledger_entry *entry = search(ledger, address);
    if (entry && is_whole(entry) && name_equal(&entry->name, name)) {
        entry->exclusive = exclusive;
        entry->given = ++ledger->file->clock;
        return 0;
    }
    if (entry && is_whole(entry) && entry->exclusive)
        return -EBUSY;
    return write_entry(ledger, entry, address, name, exclusive);
}

int ledger_bind_stand_in(struct ledger *ledger, const struct name *name, uint32_t *address)
{
    /* Starting from its hash, a name gets the same stand-in even after it was evicted. */
    for (uint64_t step = hash_bytes(name_slice(name), 0);; step++) {
        uint32_t candidate = STAND_IN_FIRST + (uint32_t)(step % STAND_IN_COUNT);
        if ((candidate & 0xff) == 0 || (candidate & 0xff) == 0xff)
            continue;

        int status = ledger_bind(ledger, candidate, name, true);
        if (status == 0)
            *address = candidate;
        if (status != -EBUSY)
            return status;
    }
}

int ledger_find(struct ledger *ledger, uint32_t address, struct name *name)
{
    int status = map_file(ledger, false);
    if (status < 0)
        return status;

    for (unsigned tries = 0; tries < READ_TRIES; tries++) {
        const struct ledger_entry *entry = search(ledger, address);
        if (!entry)
            break;

        uint32_t version = atomic_load(&entry->version);
        struct name copy = entry->name;
        bool same_address = entry->address == address;
        atomic_thread_fence(memory_order_acquire);
        if (version % 2 == 0 && version == atomic_load(&entry->version) && same_address)
            return name_parse(name_slice(&copy), name) < 0 ? -ENOENT : 0;
        sched_yield();
    }
    return -ENOENT;
}
