/* One sandbox's place in the yard. */
#pragma once

#include "lib/base/text.h"
#include "lib/ipc/message.h"
#include "lib/ipc/yard.h"
#include "netsetup/kernel/rtnl.h"

struct port {
    struct handle handle;
    uint32_t address, mark;
    uint32_t listener_address; /* on the yard's loopback; 0 until it has listeners */
    int listeners[LINK_SOCKET_COUNT];
    struct udp_ports udp;
    bool is_foreign;        /* it leads to somebody else's tap, */
    struct mac foreign_mac; /* whose guest has this one, if that is known */
    bool admitted;          /* to the firewall's sets */
};

static inline int port_index(const struct port *port)
{
    return yard_link_index(port->handle);
}

struct link_name {
    char text[IF_NAMESIZE];
};

static inline struct link_name port_link_name(const struct port *port)
{
    struct link_name name;

    TEXT_FORMAT(name.text, "sb%u", port->handle.generation);
    return name;
}

static inline struct mac port_guest_mac(const struct port *port)
{
    return (struct mac){{YARD_GUEST_MAC(port->address)}};
}
