/* dnsd: the only resolver of guests' names. It also records refused packets, and answers DHCP. */
#pragma once

#include "dnsd/cache.h"
#include "lib/dns/ledger.h"
#include "lib/net/socket.h"
#include "lib/worker/roster.h"

struct dnsd {
    struct worker worker;
    struct roster roster;
    struct cache cache;
    struct watch refused_packets;
    int frames; /* a packet socket in the yard */
    /* listen.dns */
    struct watch door_udp;
    struct acceptor door_tcp;
    int unopened_door;
    size_t connection_count; /* over TCP, from all sandboxes */
};

struct guest {
    struct member member;
    struct dnsd *dnsd;
    struct ledger ledger;
    struct watch udp;
    struct watch refused_packets; /* in place, where it has a firewall of its own */
    struct acceptor tcp;
    struct list datagrams, connections; /* the first are those that wait for upstream */
    size_t datagram_count, connection_count;
};
