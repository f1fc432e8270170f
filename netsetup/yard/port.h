/* One sandbox's place in the yard. */
#pragma once

#include "lib/base/text.h"
#include "lib/ipc/message.h"
#include "lib/ipc/yard.h"
#include "netsetup/kernel/rtnl.h"

struct yard_port {
    struct handle handle;
    uint32_t address, mark;
    uint32_t listener_address; /* on the yard's loopback; 0 until it has listeners */
    int listeners[LINK_SOCKET_COUNT];
    struct udp_ports udp;
    bool is_external_tap;            /* it leads to somebody else's tap, */
    struct mac_address external_mac; /* whose guest has this one, if that is known */
    bool admitted;                   /* to the firewall's sets */
};

static inline int port_index(const struct yard_port *port)
{
    return yard_link_index(port->handle);
}

struct interface_name {
    char text[IF_NAMESIZE];
};

static inline struct interface_name port_link_name(const struct yard_port *port)
{
    struct interface_name name;

    TEXT_FORMAT(name.text, "sb%u", port->handle.generation);
    return name;
}

static inline struct mac_address port_guest_mac(const struct yard_port *port)
{
    return (struct mac_address){{YARD_GUEST_MAC(port->address)}};
}
