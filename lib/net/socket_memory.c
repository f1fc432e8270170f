#include "lib/net/socket_memory.h"

#include <linux/sock_diag.h>
#include <sys/socket.h>

#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "lib/net/socket.h"

#define BUDGET (32 * MIB)
/* Small buffers are not charged. Each gets an equal part of this, between the two sizes below. */
#define SMALL_BUFFERS_TOTAL (16 * MIB)
#define SMALL_SIZE_MAX (128 * KIB) /* the kernel's initial receive buffer size */
#define SMALL_SIZE_MIN (16 * KIB)

enum {
    /* SO_BUF_LOCK's bits, from <linux/socket.h>, which conflicts with the C library's header. */
    LOCK_SEND = 1,
    LOCK_RECEIVE = 2,
    DRAINING_IDLE_MS = 300000,
};

struct draining_socket {
    struct list link;
    int fd;
    size_t charged, unsent;
    uint64_t progress_ms;
};

struct socket_buffer_usage {
    size_t size, queued;
};

static struct socket_buffer_usage read_usage(int fd, enum socket_buffer buffer)
{
    uint32_t info[SK_MEMINFO_VARS] = {0};

    getsockopt(fd, SOL_SOCKET, SO_MEMINFO, info, &(socklen_t){sizeof(info)});
    if (buffer == SOCKET_RECEIVE)
        return (struct socket_buffer_usage){info[SK_MEMINFO_RCVBUF], info[SK_MEMINFO_RMEM_ALLOC]};
    return (struct socket_buffer_usage){info[SK_MEMINFO_SNDBUF], info[SK_MEMINFO_WMEM_QUEUED]};
}

static size_t small_size(const struct socket_budget *budget)
{
    const size_t per_buffer = SMALL_BUFFERS_TOTAL / (2 * MAX(*budget->connection_count, 1U));
    return MIN(MAX(per_buffer, SMALL_SIZE_MIN), SMALL_SIZE_MAX);
}

static void charge(struct socket_memory *memory, enum socket_buffer buffer, size_t size)
{
    memory->budget->charged -= memory->charged_kib[buffer] * KIB;
    memory->charged_kib[buffer] = (uint16_t)MIN(size / KIB, (size_t)UINT16_MAX);
    memory->budget->charged += memory->charged_kib[buffer] * KIB;
}

static uint8_t lock_of(enum socket_buffer buffer)
{
    return buffer == SOCKET_RECEIVE ? LOCK_RECEIVE : LOCK_SEND;
}

/* The kernel does not autotune a locked buffer. */
static void set_locked(struct socket_memory *memory, int fd, enum socket_buffer buffer, bool locked)
{
    const uint8_t locks =
        (uint8_t)(locked ? memory->locks | lock_of(buffer) : memory->locks & ~lock_of(buffer));

    if (locks != memory->locks && socket_set_option(fd, SOL_SOCKET, SO_BUF_LOCK, locks) == 0)
        memory->locks = locks;
}

/* The kernel doubles the requested size, and locks the buffer. */
static void shrink(struct socket_memory *memory, int fd, enum socket_buffer buffer, size_t from,
                   size_t to)
{
    const int option = buffer == SOCKET_RECEIVE ? SO_RCVBUF : SO_SNDBUF;

    if (buffer == SOCKET_RECEIVE)
        memory->restore_kib =
            (uint16_t)MAX(memory->restore_kib, MIN(from / KIB, (size_t)UINT16_MAX));
    if (socket_set_option(fd, SOL_SOCKET, option, (int)(to / 2)) == 0)
        memory->locks |= lock_of(buffer);
}

/*
 * Grows a receive buffer that was shrunk. Autotuning will not, because it acts only when a
 * connection exceeds its best speed so far, and SO_RCVBUF is capped at rmem_max. Setting a high
 * SO_RCVLOWAT does make the kernel grow the buffer.
 */
static size_t restore_receive_buffer(struct socket_memory *memory, int fd, size_t size_max)
{
    const size_t size = MIN(memory->restore_kib * KIB, size_max);

    ignore_result(socket_set_option(fd, SOL_SOCKET, SO_RCVLOWAT, (int)(size / 2)));
    ignore_result(socket_set_option(fd, SOL_SOCKET, SO_RCVLOWAT, 1));
    if (size == memory->restore_kib * KIB)
        memory->restore_kib = 0;
    return size;
}

void socket_memory_check(struct socket_memory *memory, int fd, enum socket_buffer buffer)
{
    charge(memory, buffer, 0);

    const size_t left = BUDGET - MIN(memory->budget->charged, BUDGET);
    const size_t small = small_size(memory->budget);
    struct socket_buffer_usage usage = read_usage(fd, buffer);
    if (usage.size <= left / 4) {
        set_locked(memory, fd, buffer, false);
        if (buffer == SOCKET_RECEIVE && memory->restore_kib > 0)
            usage.size = MAX(usage.size, restore_receive_buffer(memory, fd, left / 4));
        charge(memory, buffer, 2 * usage.size); /* the buffer may double before the next check */
    } else if (usage.size <= MAX(left, small)) {
        set_locked(memory, fd, buffer, true);
        charge(memory, buffer, usage.size > small ? usage.size : 0);
    } else {
        const size_t size = MAX(left / 2, small);
        shrink(memory, fd, buffer, usage.size, size);
        charge(memory, buffer, MAX(size, usage.queued) > small ? MAX(size, usage.queued) : 0);
    }
}

void socket_memory_resume(struct socket_memory *memory, int fd)
{
    memory->was_idle = false;
    socket_memory_check(memory, fd, SOCKET_RECEIVE);
    socket_memory_check(memory, fd, SOCKET_SEND);
}

void socket_memory_attach(struct socket_memory *memory, struct socket_budget *budget, int fd)
{
    const size_t small = small_size(budget);

    memory->budget = budget;
    if (small >= SMALL_SIZE_MAX / 2)
        return;
    shrink(memory, fd, SOCKET_RECEIVE, SMALL_SIZE_MAX, small);
    shrink(memory, fd, SOCKET_SEND, SMALL_SIZE_MAX, small);
}

void socket_memory_sweep(struct socket_memory *memory, int fd)
{
    const bool has_moved = memory->has_moved;

    memory->has_moved = false;
    if (has_moved || !memory->budget || memory->budget->charged <= BUDGET / 2)
        return;
    for (enum socket_buffer buffer = SOCKET_RECEIVE; buffer <= SOCKET_SEND; buffer++) {
        if (memory->charged_kib[buffer] == 0)
            continue;

        const size_t small = small_size(memory->budget);
        const struct socket_buffer_usage usage = read_usage(fd, buffer);
        if (usage.size > small)
            shrink(memory, fd, buffer, usage.size, small);
        set_locked(memory, fd, buffer, true);
        charge(memory, buffer, usage.queued > small ? usage.queued : 0);
        memory->was_idle = true;
    }
}

void socket_memory_close(struct socket_memory *memory, int fd, uint64_t sent)
{
    struct socket_budget *budget = memory->budget;
    const size_t unsent = budget && sent > SMALL_SIZE_MIN ? read_usage(fd, SOCKET_SEND).queued : 0;
    struct draining_socket *socket = unsent > SMALL_SIZE_MIN ? malloc(sizeof(*socket)) : NULL;

    if (budget) {
        charge(memory, SOCKET_RECEIVE, 0);
        charge(memory, SOCKET_SEND, 0);
    }
    *memory = (struct socket_memory){0};
    if (!socket) {
        fd_close(&fd);
        return;
    }
    shutdown(fd, SHUT_RDWR);
    *socket = (struct draining_socket){.fd = fd, unsent, unsent, clock_now_ms()};
    list_append(&budget->draining, &socket->link);
    budget->charged += unsent;
    budget->draining_count++;
    ++*budget->draining_total;
}

static void close_draining(struct socket_budget *budget, struct draining_socket *socket)
{
    budget->charged -= socket->charged;
    budget->draining_count--;
    --*budget->draining_total;
    list_remove(&socket->link);
    fd_close(&socket->fd);
    free(socket);
}

void socket_budget_reap(struct socket_budget *budget)
{
    LIST_EACH(link, &budget->draining) {
        struct draining_socket *socket = CONTAINER_OF(link, struct draining_socket, link);
        const size_t unsent = read_usage(socket->fd, SOCKET_SEND).queued;

        if (unsent != socket->unsent)
            socket->progress_ms = clock_now_ms();
        socket->unsent = unsent;

        const bool is_stuck = clock_now_ms() - socket->progress_ms > DRAINING_IDLE_MS;
        if (is_stuck)
            socket_reset_on_close(socket->fd);
        if (is_stuck || unsent == 0)
            close_draining(budget, socket);
    }
}

void socket_budget_reset_draining(struct socket_budget *budget)
{
    LIST_EACH(link, &budget->draining) {
        struct draining_socket *socket = CONTAINER_OF(link, struct draining_socket, link);
        socket_reset_on_close(socket->fd);
        close_draining(budget, socket);
    }
}
