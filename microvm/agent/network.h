/* The guest's one link, its name and its resolver. */
#pragma once

#include "lib/base/error.h"
#include "lib/base/slice.h"

struct network {
    uint32_t address, gateway;
    struct slice gateway_mac, name;
};

MUST_CHECK int network_configure(const struct network *network, struct error *error);
