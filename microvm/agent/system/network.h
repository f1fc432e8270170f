/* Configures a VM's one network interface, and its host name. */
#pragma once

#include "lib/base/error.h"
#include "lib/base/slice.h"

struct guest_network {
    uint32_t address, gateway;
    struct slice mac, gateway_mac;
};

/* Replaces any earlier configuration, such as the one in a snapshot. */
MUST_CHECK int network_configure(const struct guest_network *network, struct error *error);

MUST_CHECK int network_set_name(struct slice name, struct error *error);
