/* A VM's one link, and its name. */
#pragma once

#include "lib/base/error.h"
#include "lib/base/slice.h"

struct guest_network {
    uint32_t address, gateway;
    struct slice mac, gateway_mac;
};

/* Replaces whatever the link had, as in a snapshot. */
MUST_CHECK int network_configure(const struct guest_network *network, struct error *error);

MUST_CHECK int network_set_name(struct slice name, struct error *error);
