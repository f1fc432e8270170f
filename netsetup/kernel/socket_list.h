/* Lists and closes the sockets of a network namespace, through a NETLINK_SOCK_DIAG socket there. */
#pragma once

#include <linux/inet_diag.h>

#include "netsetup/kernel/netlink.h"

struct listed_socket {
    uint8_t family, protocol;
    uint32_t address, peer_address; /* in host byte order; 0 for an IPv6 address */
    uint16_t port, peer_port;
    struct inet_diag_sockid id;
};

typedef void socket_visitor(void *context, const struct listed_socket *found);

/* Visits the sockets of both families. `states` has a bit for TCP_LISTEN or others of its kind. */
MUST_CHECK int socket_list_visit(struct mnl_socket *socket, uint8_t protocol, uint32_t states,
                                 socket_visitor *visit, void *context);

/* Aborts a socket, whichever process holds it. */
MUST_CHECK int socket_list_abort(struct mnl_socket *socket, const struct listed_socket *target);
