/* Links, addresses, neighbours and routes, through rtnetlink. */
#pragma once

#include <net/if.h>

#include "netsetup/kernel/netlink.h"

enum {
    LOOPBACK_INDEX = 1, /* in every namespace */
    NO_NAMESPACE_ID = -1,
};

struct mac_address {
    uint8_t bytes[6];
};

struct link_info {
    int index;
    unsigned flags, group;
    char name[IF_NAMESIZE];
    char kind[IF_NAMESIZE]; /* "veth", "tun" */
    struct mac_address mac; /* if it is Ethernet */
    uint32_t mtu;
    int master; /* the index of its bridge or bond, or 0 */
    /* The other end of a veth, or the link that carries this one. See rtnl_find_namespace_id(). */
    int peer_index, peer_namespace_id;
    bool is_ethernet;
    bool has_carrier;
    uint8_t operational_state; /* IF_OPER_UP or another of its kind */
};

typedef void link_visitor(void *context, const struct link_info *link);

/* Returns the link's index. */
MUST_CHECK int rtnl_find_link(struct mnl_socket *socket, const char *name);
MUST_CHECK int rtnl_get_link(struct mnl_socket *socket, const char *name, struct link_info *info);
MUST_CHECK int rtnl_get_link_by_index(struct mnl_socket *socket, int index, struct link_info *info);
MUST_CHECK int rtnl_list_links(struct mnl_socket *socket, link_visitor *visit, void *context);
/* Visits the links that have been deleted. The socket must be subscribed to RTMGRP_LINK. */
MUST_CHECK int rtnl_read_deletions(struct mnl_socket *socket, link_visitor *visit, void *context);

/* Returns the number by which the socket's namespace knows another, or NO_NAMESPACE_ID. */
int rtnl_find_namespace_id(struct mnl_socket *socket, int namespace);

MUST_CHECK int rtnl_add_bridge(struct mnl_socket *socket, const char *name,
                               const struct mac_address *mac);

/* `index` is required. The kernel chooses each other number or MAC that is zero. */
struct veth_pair {
    int index;
    const char *name;
    struct mac_address mac;
    int peer_namespace, peer_index;
    const char *peer_name;
    struct mac_address peer_mac;
    uint32_t mtu, group; /* of both ends */
};

MUST_CHECK int rtnl_add_veth(struct mnl_socket *socket, const struct veth_pair *veth);
MUST_CHECK int rtnl_set_up(struct mnl_socket *socket, int index);
MUST_CHECK int rtnl_set_down(struct mnl_socket *socket, int index);
/* The link must be down. */
MUST_CHECK int rtnl_rename(struct mnl_socket *socket, int index, const char *name);
MUST_CHECK int rtnl_set_group(struct mnl_socket *socket, int index, unsigned group);
MUST_CHECK int rtnl_set_master(struct mnl_socket *socket, int index, int master);
/* These two take tens of milliseconds. A link that is moved loses its addresses and routes. */
MUST_CHECK int rtnl_move(struct mnl_socket *socket, int index, int namespace, int new_index);
MUST_CHECK int rtnl_delete(struct mnl_socket *socket, int index);
/*
 * When a link gains its carrier, the kernel starts its queue and its bridge port a little later,
 * and drops frames until then. This waits for that, briefly. A link with no carrier needs no wait.
 */
MUST_CHECK int rtnl_wait_until_running(struct mnl_socket *socket, const char *name);
/* The same wait, for the other end of a veth that leads to another namespace. */
void rtnl_wait_for_peer(struct mnl_socket *socket, const struct link_info *link);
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

/* An IPv4 route to one address, or to every address if `destination` is 0. */
struct ipv4_route {
    uint8_t type, table; /* RTN_UNICAST and RT_TABLE_MAIN, or others of their kinds */
    uint32_t destination;
    int link;
    uint32_t gateway, source, metric; /* each may be 0 */
};

MUST_CHECK int rtnl_set_route(struct mnl_socket *socket, const struct ipv4_route *route,
                              bool present);

/* Adds or deletes the rule to look in `table`: for packets with `mark`, or for all if that is 0. */
MUST_CHECK int rtnl_set_rule(struct mnl_socket *socket, uint32_t priority, uint32_t mark,
                             uint8_t table, bool present);
