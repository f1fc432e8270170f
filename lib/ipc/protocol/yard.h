/* Constants that the yard's firewall and the workers behind it share. */
#pragma once

#include "lib/ipc/protocol/role.h"

enum {
    YARD_DNS_PORT = 53,
    /* The port of a sandbox's TCP listener. The guest never sees it. */
    YARD_PROXY_PORT = 15001,
    /* dnsd number n reads the nflog group YARD_LOG_GROUP + n. */
    YARD_LOG_GROUP = 100,
    YARD_LOG_SNAP_SIZE = 640, /* enough for a DHCP request */
    /*
     * A link's index and name come from the generation, so neither is reused while an old link is
     * being deleted. The high base also keeps the index different from the peer's: the kernel may
     * take a second to notice the carrier of a veth whose two ends have the same index.
     */
    YARD_LINK_INDEX_BASE = 1 << 20,
};

static inline int yard_link_index(struct handle handle)
{
    return YARD_LINK_INDEX_BASE + (int)(handle.generation % (1U << 30));
}

/* The gateway has the same MAC on every bridge. A guest's MAC is 02:70 and then its address. */
#define YARD_GATEWAY_MAC 0x02, 0x50, 0x00, 0x00, 0x00, 0x01
#define YARD_GUEST_MAC(address)                                                                    \
    0x02, 0x70, (uint8_t)((address) >> 24), (uint8_t)((address) >> 16), (uint8_t)((address) >> 8), \
        (uint8_t)(address)
