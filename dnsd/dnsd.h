/* dnsd: the only resolver of guests' names. It also records the packets that the yard refuses. */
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
    size_t connection_count; /* over TCP, from all sandboxes */
};

struct guest {
    struct member member;
    struct dnsd *dnsd;
    struct ledger ledger;
    struct watch udp;
    struct acceptor tcp;
    struct list datagrams, connections; /* the first are those that wait for upstream */
    size_t datagram_count, connection_count;
};
