/* Connects to the first of a host's addresses that answers, as in Happy Eyeballs (RFC 8305). */
#pragma once

#include "lib/worker/resolver.h"
#include "proxyd/upstream/socket_pool.h"

enum {
    CONNECT_ATTEMPTS_MAX = 3 /* in parallel */
};

/*
 * Takes the connected socket, and `address` is its peer. Otherwise `fd` is -ETIMEDOUT,
 * -ECONNREFUSED, -ENOBUFS for a lack of local resources, or -EHOSTUNREACH for any other failure.
 */
typedef void connect_race_handler(void *owner, int fd, const struct address *address);

struct connect_attempt {
    struct watch watch;
    struct connect_race *race;
    size_t address_index;
};

/* The caller zeroes it, and sets the members down to `owner`. */
struct connect_race {
    struct resolution candidates;
    uint16_t port;
    bool is_udp;
    bool has_early_data;         /* the caller will send as soon as the connection opens */
    struct socket_pool *sockets; /* NULL to connect from the host */
    scheduler_account account;
    struct event_base *loop;
    connect_race_handler *handler;
    void *owner;

    struct timer timer;
    struct socket_wait socket_wait; /* for the address at `next_index` */
    uint64_t deadline_ms;
    size_t next_index;
    int failure; /* the most informative so far */
    struct connect_attempt attempts[CONNECT_ATTEMPTS_MAX];
};

/* The handler is called once, possibly before this returns, and the race has stopped by then. */
void connect_race_start(struct connect_race *race, uint64_t timeout_ms);

/* Does nothing to a race that is not running. */
void connect_race_stop(struct connect_race *race);
