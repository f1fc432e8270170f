/*
 * A copy of a namespace's addresses, routes and permanent neighbours, which a link loses when it
 * goes down or moves. They are kept as the kernel's own messages, and can be given to other links.
 */
#pragma once

#include "lib/base/buffer.h"
#include "netsetup/kernel/rtnl.h"

#define LINK_SETTINGS_MAX (1 * MIB)

enum {
    LINK_ADDRESSES_MAX = 32 /* IPv4 addresses of one link */
};

struct link_settings {
    struct buffer messages;
};

/* Says that what the link `from` had goes to the link `to`. */
struct link_mapping {
    int from, to;
};

/* Fails with -E2BIG beyond LINK_SETTINGS_MAX. Free the settings also after a failure. */
MUST_CHECK int link_settings_read(struct link_settings *settings, struct mnl_socket *socket);
void link_settings_free(struct link_settings *settings);

/* Whether an IPv4 default route, or half of one, in any table leads over the link. */
bool link_settings_has_default_route(const struct link_settings *settings, int index);
/* Whether any link has this address. */
bool link_settings_has_ipv4(const struct link_settings *settings, uint32_t address);
/* Gives the link's IPv4 addresses, the primary one first. Returns their count, or -E2BIG. */
MUST_CHECK int link_settings_list_ipv4(const struct link_settings *settings, int index,
                                       uint32_t *addresses, size_t capacity);

/* The functions below take a socket in the namespace of the links that they change. */

MUST_CHECK int link_settings_copy_addresses(const struct link_settings *settings,
                                            struct mnl_socket *socket, struct link_mapping link,
                                            int family);
MUST_CHECK int link_settings_copy_neighbours(const struct link_settings *settings,
                                             struct mnl_socket *socket, struct link_mapping link);
/* Gives each IPv6 router of the link a permanent neighbour entry with this MAC. */
MUST_CHECK int link_settings_fix_ipv6_routers(const struct link_settings *settings,
                                              struct mnl_socket *socket, struct link_mapping link,
                                              const struct mac_address *mac);

enum route_copy {
    ROUTES_AS_THEY_WERE,
    /*
     * For a namespace that has neither the routing rules nor the other links. Routes of other
     * tables go into the main one, behind its own, and each IPv4 route names its link's address.
     */
    ROUTES_INTO_MAIN_TABLE,
};

/* Copies the routes that lead only over these links, which must be up and have their addresses. */
MUST_CHECK int link_settings_copy_routes(const struct link_settings *settings,
                                         struct mnl_socket *socket,
                                         const struct link_mapping *links, size_t count,
                                         enum route_copy how);
