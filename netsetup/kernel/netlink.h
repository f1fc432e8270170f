/* Requests over netlink. The kernel answers within the call, so none of them waits. */
#pragma once

#include <libmnl/libmnl.h>

#include "lib/base/error.h"

struct netlink_request {
    _Alignas(struct nlmsghdr) char storage[1024];
    struct nlmsghdr *header;
};

/* In the calling thread's network namespace, where it saved stays. `groups` are to listen to. */
MUST_CHECK int netlink_open(struct mnl_socket **socket, int protocol, unsigned groups);
void netlink_close(struct mnl_socket **socket);

/* Starts a request, and returns its zeroed family header. */
void *netlink_begin(struct netlink_request *request, uint16_t type, uint16_t flags,
                    size_t header_size);

/* Sends it, and gives each reply to `visit`, which may be NULL. */
MUST_CHECK int netlink_exchange(struct mnl_socket *socket, struct netlink_request *request,
                                mnl_cb_t visit, void *context);

/* Gives `visit` all that is waiting. Returns its first error; -ENOBUFS if some was lost. */
MUST_CHECK int netlink_drain(struct mnl_socket *socket, mnl_cb_t visit, void *context);

/* The attribute of that type, after a family header of that size, or NULL. */
const struct nlattr *netlink_find_attribute(const struct nlmsghdr *message, size_t header_size,
                                            uint16_t type);
