/* dnsd: the only resolver of guests' names. It also records refused packets, and answers DHCP. */
#pragma once

#include "dnsd/upstream/cache.h"
#include "lib/dns/address_map.h"
#include "lib/net/socket.h"
#include "lib/worker/sandbox_table.h"

struct dnsd {
    struct worker worker;
    struct sandbox_table sandbox_table;
    struct dns_cache cache;
    struct watch nflog;
    int packet_socket; /* in the yard, for DHCP replies */
    /*
     * The sockets of listen.dns, which clients outside the yard share. They are not served until
     * control has sent the whole sandbox table, and until then the TCP listener waits in
     * `shared_tcp_fd`.
     */
    struct watch shared_udp;
    struct acceptor shared_tcp;
    int shared_tcp_fd;
    bool knows_every_sandbox;
    size_t connection_count; /* over TCP, from all sandboxes */
};

enum {
    RECENT_LOOKUPS = 16
};

/* Private to search_attempts.c. */
struct search_state {
    struct list held;
    size_t held_count;
    struct recent_lookup {
        uint32_t name_hash, time_ms;
    } recent[RECENT_LOOKUPS]; /* a ring */
    size_t newest;
};

/* dnsd's entry for one sandbox. */
struct dns_guest {
    struct sandbox_entry entry;
    struct dnsd *dnsd;
    struct address_map address_map;
    struct watch udp;
    struct watch nflog; /* only for an in-place attachment, which has its own firewall */
    struct acceptor tcp;
    struct list pending_udp, connections; /* UDP queries that wait for upstream; TCP connections */
    size_t pending_udp_count, connection_count;
    struct search_state search;
};
