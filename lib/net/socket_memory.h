/*
 * A bound on the kernel's memory for one sandbox's TCP sockets.
 *
 * Linux grows the buffers of a fast connection to megabytes, and a guest that stops reading leaves
 * them full. So buffers above a small size are charged to the sandbox's budget, and looked at again
 * each time that some data has moved. One may grow while it takes a small part of what is left, is
 * fixed at its size when it takes more, and is shrunk when the budget is spent. A lone download
 * thus grows as the kernel likes, and a short connection costs no system call.
 */
#pragma once

#include "lib/base/list.h"
#include "lib/base/macros.h"

#define SOCKET_CHECK_EVERY (64 * KIB)

struct socket_budget {
    size_t charged;
    const size_t *connection_count;
    /* Sockets that are done with, but whose peers have not yet taken all that was sent. */
    struct list draining;
    size_t draining_count;
    size_t *draining_total; /* of all budgets */
};

enum socket_buffer {
    SOCKET_RECEIVE,
    SOCKET_SEND,
};

/* One socket's part in it. Sizes are in KiB, to keep a connection small. */
struct socket_memory {
    struct socket_budget *budget; /* NULL if there is none */
    uint16_t charged_kib[2];
    uint16_t restore_kib; /* what the receive buffer had before it was shrunk, or 0 */
    uint8_t locks;        /* as SO_BUF_LOCK has them */
    bool has_moved : 1;   /* since the last sweep */
    bool was_idle : 1;    /* and shrunk for that, so its next use has it looked at */
};

void socket_memory_join(struct socket_memory *memory, struct socket_budget *budget, int fd);

/* After each SOCKET_CHECK_EVERY bytes in that direction. */
void socket_memory_check(struct socket_memory *memory, int fd, enum socket_buffer buffer);
/* For the first bytes that move after `was_idle`. */
void socket_memory_resume(struct socket_memory *memory, int fd);

/* Call it a few times a second. Where the budget is short, an idle socket gives its part back. */
void socket_memory_sweep(struct socket_memory *memory, int fd);

/*
 * Closes the socket, on which `sent` bytes were written; pass 0 for one that is reset. The kernel
 * would keep what is still unsent on nobody's account, so such a socket is kept as `draining`.
 */
void socket_memory_close(struct socket_memory *memory, int fd, uint64_t sent);

/* Closes those that have drained, and resets those that have not moved for minutes. */
void socket_budget_reap(struct socket_budget *budget);
void socket_budget_reset_draining(struct socket_budget *budget);
