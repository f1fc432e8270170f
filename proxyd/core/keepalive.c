#include "proxyd/core/keepalive.h"

#include <linux/tcp.h>

#include "lib/net/socket.h"

enum {
    INTERVAL_MIN_MS = 400,
    INTERVAL_MAX_MS = 60000, /* NATs and load balancers commonly forget after four minutes */
};

uint32_t keepalive_interval_ms(const struct config *config)
{
    return (uint32_t)MIN(MAX(config->timeouts.idle_ms / 4, (uint64_t)INTERVAL_MIN_MS),
                         (uint64_t)INTERVAL_MAX_MS);
}

/* A probe has an old sequence number. It counts as a segment, but neither as data nor as an ACK. */
bool keepalive_was_probed(struct keepalive_watch *watch, int fd, uint64_t now_ms,
                          uint32_t interval_ms)
{
    const struct keepalive_watch before = *watch;
    const uint32_t elapsed_ms = (uint32_t)now_ms - before.checked_ms;
    struct tcp_info info = {0};

    if (before.checked_ms != 0 && elapsed_ms < interval_ms)
        return false;
    watch->checked_ms = (uint32_t)now_ms;
    if (before.checked_ms == 0 ||
        getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof(info)}) < 0)
        return false;
    watch->segments = info.tcpi_segs_in;
    return before.segments != 0 && before.segments != info.tcpi_segs_in &&
           MIN(info.tcpi_last_ack_recv, info.tcpi_last_data_recv) > elapsed_ms;
}

void keepalive_start_probing(int fd, uint32_t interval_ms)
{
    ignore_result(
        socket_set_option(fd, IPPROTO_TCP, TCP_KEEPIDLE, (int)MAX(interval_ms / 1000, 1U)));
    ignore_result(socket_set_option(fd, SOL_SOCKET, SO_KEEPALIVE, 1));
}
