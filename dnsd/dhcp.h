/* A DHCP server (RFC 2131) for a guest whose address is already assigned. No I/O. */
#pragma once

#include "lib/base/buffer.h"

enum {
    DHCP_SERVER_PORT = 67,
    DHCP_FRAME_MAX = 400,
};

struct dhcp_lease {
    uint32_t address, gateway;
    uint32_t range_size; /* the number of addresses in the guests' range */
};

/*
 * Returns whether the IP packet is from a DHCP client. If it needs a reply, appends that to `frame`
 * as a complete Ethernet frame. The lease never expires.
 */
bool dhcp_answer(struct slice packet, const struct dhcp_lease *lease, struct buffer *frame);
