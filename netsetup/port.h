/* One sandbox's place in the yard. */
#pragma once

#include "lib/ipc/message.h"
#include "lib/ipc/yard.h"
#include "netsetup/rtnl.h"

struct port {
    struct handle handle;
    uint32_t address, mark;
    uint32_t listener_address; /* on the yard's loopback; 0 until it has listeners */
    int listeners[LINK_KEEPER];
    bool admitted; /* to the firewall's sets */
};

/*
 * A link's number and name come from the generation, so they are never reused while an old link is
 * being deleted. A high number also differs from the peer's: the kernel may take a second to
 * notice the carrier of a veth whose two ends have the same one.
 */
enum {
    PORT_INDEX_BASE = 1 << 20
};

static inline int port_index(const struct port *port)
{
    return PORT_INDEX_BASE + (int)(port->handle.generation % (1U << 30));
}

static inline struct mac port_guest_mac(const struct port *port)
{
    return (struct mac){{YARD_GUEST_MAC(port->address)}};
}
