/* One sandbox's port on a bridge in the yard: its addresses, mark and listeners. */
#pragma once

#include "lib/base/text.h"
#include "lib/ipc/message.h"
#include "lib/ipc/protocol/yard.h"
#include "netsetup/kernel/rtnl.h"

struct yard_port {
    struct handle handle;
    uint32_t address, mark;
    uint32_t listener_address; /* on the yard's loopback; 0 until it has listeners */
    int listeners[LINK_SOCKET_COUNT];
    struct udp_ports udp;
    bool is_external_tap;            /* the port leads to a tap that another program owns */
    struct mac_address external_mac; /* of the guest behind that tap, or zeros if it is not known */
    bool admitted;                   /* the firewall's sets include this port */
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
