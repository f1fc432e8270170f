/* dnsd: the only resolver of guests' names. It also records refused packets, and answers DHCP. */
#pragma once

#include "dnsd/cache.h"
#include "lib/dns/ledger.h"
#include "lib/net/socket.h"
#include "lib/worker/roster.h"

struct dnsd {
    struct worker worker;
    struct roster roster;
    struct dns_cache cache;
    struct watch nflog;
    int packet_socket; /* a packet socket in the yard */
    /* listen.dns */
    struct watch shared_udp;
    struct acceptor shared_tcp;
    int shared_tcp_fd;
    size_t connection_count; /* over TCP, from all sandboxes */
};

struct dns_guest {
    struct member member;
    struct dnsd *dnsd;
    struct ledger ledger;
    struct watch udp;
    struct watch nflog; /* in place, where it has a firewall of its own */
    struct acceptor tcp;
    struct list pending_udp, connections; /* the first are those that waiter for upstream */
    size_t pending_udp_count, connection_count;
};
