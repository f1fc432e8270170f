#include "proxyd/listen/transparent.h"

#include "lib/base/file.h"
#include "proxyd/connection.h"

/* Under TPROXY the original destination is the socket's own address. */
static void on_accept(void *owner, int fd)
{
    struct client_connection *connection = NULL;
    struct sockaddr_in original = {0};

    if (getsockname(fd, (struct sockaddr *)&original, &(socklen_t){sizeof(original)}) == 0) {
        const struct flow_info flow = {.sandbox = owner,
                                       .address = ntohl(original.sin_addr.s_addr),
                                       .port = ntohs(original.sin_port),
                                       .protocol = FLOW_TCP};
        connection = connection_new(&flow, fd);
    }
    if (connection) {
        connection_start_transparent(connection);
    } else {
        socket_reset_on_close(fd);
        fd_close(&fd);
    }
}

void transparent_listener_open(struct proxy_sandbox *sandbox, int fd)
{
    acceptor_open(&sandbox->acceptor, sandbox->proxy->worker.loop, fd, on_accept, sandbox);
    proxy_sandbox_charge(sandbox, &sandbox->acceptor.watch);
}

void transparent_listener_close(struct proxy_sandbox *sandbox)
{
    acceptor_close(&sandbox->acceptor);
}
