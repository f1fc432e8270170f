#include "supervisor/processes/listeners.h"

#include <netinet/tcp.h>

#include "lib/base/file.h"
#include "lib/net/socket.h"

static int open_door(const struct endpoint *where, int type, const char *key, int *door,
                     struct error *error)
{
    union socket_address address;
    socklen_t size = address_to_socket(&where->address, where->port, &address);

    *door = -1;
    if (where->port == 0)
        return 0;

    CLEANUP(fd_close)
    int fd = socket(address.any.sa_family, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    bool opened = type == SOCK_DGRAM
                      ? socket_set_option(fd, IPPROTO_IP, IP_PKTINFO, 1) == 0 &&
                            bind(fd, &address.any, size) == 0
                      : socket_set_option(fd, SOL_SOCKET, SO_REUSEADDR, 1) == 0 &&
                            socket_set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1) == 0 &&
                            bind(fd, &address.any, size) == 0 && listen(fd, SOMAXCONN) == 0;
    if (!opened)
        return FAIL_ERRNO(
            error, "cannot listen on %s, for listen.%s",
            authority_format(&(struct authority){.address = where->address, .port = where->port}, 0)
                .text,
            key);
    *door = fd_take(&fd);
    return 0;
}

int doors_open(struct supervisor *supervisor, struct error *error)
{
    const struct config *config = &supervisor->settings.config;
    int status =
        open_door(&config->listen.proxy, SOCK_STREAM, "proxy", &supervisor->proxy_door, error);

    if (status == 0)
        status =
            open_door(&config->listen.dns, SOCK_DGRAM, "dns", &supervisor->dns_udp_door, error);
    if (status == 0)
        status =
            open_door(&config->listen.dns, SOCK_STREAM, "dns", &supervisor->dns_tcp_door, error);
    return status < 0
               ? status
               : open_door(&config->listen.api, SOCK_STREAM, "api", &supervisor->api_door, error);
}
