#include "netsetup/kernel/netlink.h"

#include <string.h>
#include <sys/socket.h>

int netlink_open(struct mnl_socket **socket, int protocol, unsigned groups)
{
    struct mnl_socket *opened = mnl_socket_open2(protocol, SOCK_CLOEXEC | SOCK_NONBLOCK);
    int on = 1;

    if (!opened)
        return errno_code();
    /* With this option an error omits its copy of the request, which may be a whole ruleset. */
    if (mnl_socket_setsockopt(opened, NETLINK_CAP_ACK, &on, sizeof(on)) < 0 ||
        mnl_socket_bind(opened, groups, MNL_SOCKET_AUTOPID) < 0) {
        int status = errno_code();
        mnl_socket_close(opened);
        return status;
    }
    *socket = opened;
    return 0;
}

void netlink_close(struct mnl_socket **socket)
{
    if (*socket)
        mnl_socket_close(*socket);
    *socket = NULL;
}

void *netlink_begin(struct netlink_request *request, uint16_t type, uint16_t flags,
                    size_t header_size)
{
    memset(request->storage, 0, sizeof(request->storage));
    request->header = mnl_nlmsg_put_header(request->storage);
    request->header->nlmsg_type = type;
    request->header->nlmsg_flags = NLM_F_REQUEST | flags;
    return mnl_nlmsg_put_extra_header(request->header, header_size);
}

int netlink_drain(struct mnl_socket *socket, mnl_cb_t visit, void *context)
{
    _Alignas(struct nlmsghdr) char storage[32 * KIB];
    int status = 0;

    for (;;) {
        ssize_t size = mnl_socket_recvfrom(socket, storage, sizeof(storage));
        if (size < 0 && errno == EAGAIN)
            return status;
        if (size < 0 && errno != ENOBUFS && errno != ENOSPC)
            return errno_code();
        if ((size < 0 || mnl_cb_run(storage, (size_t)size, 0, 0, visit, context) < 0) &&
            status == 0)
            status = errno_code();
    }
}

int netlink_exchange(struct mnl_socket *socket, struct netlink_request *request, mnl_cb_t visit,
                     void *context)
{
    if (mnl_socket_sendto(socket, request->header, request->header->nlmsg_len) < 0)
        return errno_code();
    return netlink_drain(socket, visit, context);
}

const struct nlattr *netlink_find_attribute(const struct nlmsghdr *message, size_t header_size,
                                            uint16_t type)
{
    const struct nlattr *attribute;

    mnl_attr_for_each(attribute, message, header_size)
        if (mnl_attr_get_type(attribute) == type)
            return attribute;
    return NULL;
}
