/* Links, addresses, neighbours and routes, through rtnetlink. */
#pragma once

#include <net/if.h>

#include "netsetup/kernel/netlink.h"

enum {
    LOOPBACK_INDEX = 1 /* in every namespace */
};

struct mac_address {
    uint8_t bytes[6];
};

struct link_info {
    int index;
    unsigned flags, group;
    char name[IF_NAMESIZE];
    char kind[IF_NAMESIZE]; /* "veth", "tun" */
    bool is_ethernet, has_master;
    bool has_carrier;
    uint8_t operational_state; /* IF_OPER_UP or another of its kind */
};

typedef void link_visitor(void *context, const struct link_info *link);

/* Returns the link's index. */
MUST_CHECK int rtnl_find_link(struct mnl_socket *socket, const char *name);
MUST_CHECK int rtnl_get_link(struct mnl_socket *socket, const char *name, struct link_info *info);
MUST_CHECK int rtnl_list_links(struct mnl_socket *socket, link_visitor *visit, void *context);
/* Visits the links that have been deleted. The socket must be subscribed to RTMGRP_LINK. */
MUST_CHECK int rtnl_read_deletions(struct mnl_socket *socket, link_visitor *visit, void *context);

MUST_CHECK int rtnl_add_bridge(struct mnl_socket *socket, const char *name,
                               const struct mac_address *mac);

struct veth_pair {
    int index;
    const char *name;
    int peer_namespace;
    const char *peer_name;
    struct mac_address peer_mac;
};

MUST_CHECK int rtnl_add_veth(struct mnl_socket *socket, const struct veth_pair *veth);
MUST_CHECK int rtnl_set_up(struct mnl_socket *socket, int index);
/*
 * When a link gains its carrier, the kernel starts its queue and its bridge port a little later,
 * and drops frames until then. This waits for that, briefly. A link with no carrier needs no wait.
 */
MUST_CHECK int rtnl_wait_until_running(struct mnl_socket *socket, const char *name);
MUST_CHECK int rtnl_set_no_ipv6_address(struct mnl_socket *socket, int index);

/* Makes the link an isolated bridge port, with no learning, that receives only frames for `mac`. */
MUST_CHECK int rtnl_join_bridge(struct mnl_socket *socket, int index, int bridge,
                                const struct mac_address *mac);

/* Takes the link down and puts it in a group, which rtnl_delete_group() deletes in one call. */
MUST_CHECK int rtnl_set_down_in_group(struct mnl_socket *socket, int index, unsigned group);
MUST_CHECK int rtnl_delete_group(struct mnl_socket *socket, unsigned group);

/*
 * Addresses and host routes are /32, and replace an existing entry. A NULL `mac` deletes the
 * neighbour entry.
 */
MUST_CHECK int rtnl_add_address(struct mnl_socket *socket, int index, uint32_t address);
MUST_CHECK int rtnl_set_neighbour(struct mnl_socket *socket, int index, uint32_t address,
                                  const struct mac_address *mac);
MUST_CHECK int rtnl_set_host_route(struct mnl_socket *socket, int index, uint32_t address,
                                   bool present);
MUST_CHECK int rtnl_add_default_route(struct mnl_socket *socket, int index, uint32_t gateway);

/* Routes every packet that arrives on this link to local sockets, whatever its destination. */
MUST_CHECK int rtnl_deliver_locally(struct mnl_socket *socket, const char *name);

/* Finds the links that have a default route, in any table. Returns their count, or -E2BIG. */
MUST_CHECK int rtnl_find_uplinks(struct mnl_socket *socket, int *indexes, size_t capacity);
/*
 * Adds or deletes a lowest-priority default route over loopback. Without any route, a connection
 * would fail before it reached the firewall.
 */
MUST_CHECK int rtnl_set_fallback_route(struct mnl_socket *socket, bool present);
