/*
 * Limits the kernel memory of one sandbox's TCP sockets.
 *
 * Linux grows a fast connection's buffers to megabytes, and a guest that stops reading leaves them
 * full. So each buffer above a small size is charged to the sandbox's budget, and is checked again
 * as data moves. A buffer may grow while it uses a small part of the remaining budget. It is locked
 * at its size when it uses more, and shrunk when the budget runs out. A single download therefore
 * autotunes as usual, and a short connection costs no extra system call.
 */
#pragma once

#include "lib/base/list.h"
#include "lib/base/macros.h"

#define SOCKET_CHECK_EVERY (64 * KIB)

struct socket_budget {
    size_t charged;
    const size_t *connection_count;
    /* Sockets that their owners have closed, but that still have unsent data. */
    struct list draining;
    size_t draining_count;
    size_t *draining_total; /* the sum of `draining_count` over all budgets */
};

enum socket_buffer {
    SOCKET_RECEIVE,
    SOCKET_SEND,
};

/* One socket's charge to a budget. Sizes are in KiB to keep the struct small. */
struct socket_memory {
    struct socket_budget *budget; /* NULL for a socket without a budget */
    uint16_t charged_kib[2];
    uint16_t restore_kib; /* the receive buffer's size before it was shrunk, or 0 */
    uint8_t locks;        /* the value of SO_BUF_LOCK */
    bool has_moved : 1;   /* data has moved since the last sweep */
    bool was_idle : 1;    /* shrunk while idle; check again on its next use */
};

/* Starts charging a socket to `budget`. */
void socket_memory_attach(struct socket_memory *memory, struct socket_budget *budget, int fd);

/* Call after every SOCKET_CHECK_EVERY bytes in that direction. */
void socket_memory_check(struct socket_memory *memory, int fd, enum socket_buffer buffer);
/* Call when data moves on a socket that has `was_idle` set. */
void socket_memory_resume(struct socket_memory *memory, int fd);

/*
 * Call a few times a second. Shrinks an idle socket's buffers if over half of the budget is used.
 */
void socket_memory_sweep(struct socket_memory *memory, int fd);

/*
 * Closes the socket. `sent` is the number of bytes written to it, or 0 if it is being reset. A
 * socket with much unsent data stays open on the `draining` list, so that its memory is still
 * charged.
 */
void socket_memory_close(struct socket_memory *memory, int fd, uint64_t sent);

/* Closes the draining sockets that are empty, and resets those that have stalled for minutes. */
void socket_budget_reap(struct socket_budget *budget);
void socket_budget_reset_draining(struct socket_budget *budget);
