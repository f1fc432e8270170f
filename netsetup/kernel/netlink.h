/* Netlink requests. The kernel replies during the send call, so no function here blocks. */
#pragma once

#include <libmnl/libmnl.h>

#include "lib/base/error.h"

struct netlink_request {
    _Alignas(struct nlmsghdr) char storage[1024];
    struct nlmsghdr *header;
};

/*
 * The socket belongs to the calling thread's current network namespace for as long as it is open.
 * `groups` are the multicast groups to subscribe to.
 */
MUST_CHECK int netlink_open(struct mnl_socket **socket, int protocol, unsigned groups);
void netlink_close(struct mnl_socket **socket);

/* Starts a request, and returns its zeroed family header. */
void *netlink_begin(struct netlink_request *request, uint16_t type, uint16_t flags,
                    size_t header_size);

/* Sends the request, and passes each reply to `visit`, which may be NULL. */
MUST_CHECK int netlink_exchange(struct mnl_socket *socket, struct netlink_request *request,
                                mnl_cb_t visit, void *context);

/* Passes every queued message to `visit`. Returns the first error: -ENOBUFS if any was lost. */
MUST_CHECK int netlink_drain(struct mnl_socket *socket, mnl_cb_t visit, void *context);

/* Returns the attribute of this type, or NULL. `header_size` is that of the family header. */
const struct nlattr *netlink_find_attribute(const struct nlmsghdr *message, size_t header_size,
                                            uint16_t type);
