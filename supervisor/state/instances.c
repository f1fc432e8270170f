#include "supervisor/state/instances.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/text.h"
#include "lib/config/config.h"

#define COUNTS_SIZE ((SANDBOXES_MAX + 1) * sizeof(connection_counts))

enum {
    LOCK_WAIT_MS = 5000,
    LOCK_RETRY_MS = 10,
};

/* `flags` is O_CREAT or 0. Fails with -EWOULDBLOCK if an instance has the number. */
static int try_lock(int state_directory, uint32_t number, int flags, int operation)
{
    char name[32] = "workers.lock";

    if (number > 0)
        TEXT_FORMAT(name, "workers-%u.lock", number);

    CLEANUP(fd_close) int fd = openat(state_directory, name, O_RDONLY | O_CLOEXEC | flags, 0600);
    return fd < 0 || flock(fd, operation | LOCK_NB) < 0 ? errno_code() : fd_take(&fd);
}

uint32_t instances_find_others(int state_directory, uint32_t own)
{
    uint32_t others = 0;

    for (uint32_t number = 0; number < INSTANCES_MAX; number++) {
        CLEANUP(fd_close) int lock = try_lock(state_directory, number, 0, LOCK_SH);
        if (number != own && lock < 0 && lock != -ENOENT)
            others |= 1U << number;
    }
    return others;
}

/* The workers of a killed supervisor take a moment to exit, and no file may have two writers. */
int instances_lock_first(int state_directory, struct error *error)
{
    for (unsigned waited = 0;; waited += LOCK_RETRY_MS) {
        const int lock = instances_find_others(state_directory, 0) != 0
                             ? -EWOULDBLOCK
                             : try_lock(state_directory, 0, O_CREAT, LOCK_EX);
        if (lock >= 0)
            return lock;
        if (lock != -EWOULDBLOCK || waited >= LOCK_WAIT_MS)
            return FAIL_CAUSE(error, lock, "workers of an earlier gateway still hold workers.lock");
        usleep(LOCK_RETRY_MS * 1000);
    }
}

int instances_lock_next(int state_directory, uint32_t *number, struct error *error)
{
    for (uint32_t candidate = 0; candidate < INSTANCES_MAX; candidate++) {
        const int lock = try_lock(state_directory, candidate, O_CREAT, LOCK_EX);
        if (lock == -EWOULDBLOCK)
            continue;
        if (lock < 0)
            return FAIL_CAUSE(error, lock, "cannot make a lock in the state directory");
        *number = candidate;
        return lock;
    }
    return FAIL(error, -EBUSY,
                "%d earlier gateways are still draining; try again when one has finished, which "
                "takes at most timeouts.drain",
                INSTANCES_MAX - 1);
}

int instances_make_connection_counts(void)
{
    CLEANUP(fd_close) int fd = memfd_create("connection-counts", MFD_CLOEXEC | MFD_ALLOW_SEALING);

    if (fd < 0 || ftruncate(fd, COUNTS_SIZE) < 0 ||
        fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) < 0)
        return errno_code();
    return fd_take(&fd);
}

int instances_clear_connection_counts(int counts, uint32_t number)
{
    connection_counts *by_slot =
        mmap(NULL, COUNTS_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, counts, 0);

    if (by_slot == MAP_FAILED)
        return errno_code();
    for (size_t slot = 0; slot <= SANDBOXES_MAX; slot++)
        by_slot[slot][number] = 0;
    munmap(by_slot, COUNTS_SIZE);
    return 0;
}
