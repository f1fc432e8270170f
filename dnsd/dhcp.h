/* DHCP (RFC 2131) for a guest whose one address is settled already. No I/O. */
#pragma once

#include "lib/base/buffer.h"

enum {
    DHCP_SERVER_PORT = 67,
    DHCP_FRAME_MAX = 400,
};

struct dhcp_lease {
    uint32_t address, gateway;
    uint32_t range_size; /* of the guests' addresses */
};

/*
 * Returns whether the IP packet is a DHCP client's. If it calls for a reply, that is added as a
 * whole Ethernet frame. The lease never ends.
 */
bool dhcp_answer(struct slice packet, const struct dhcp_lease *lease, struct buffer *frame);
