/* The private-range guard: how much of a rule an address needs before the gateway will dial it. */
#pragma once

#include "lib/net/address.h"

enum address_class {
    ADDRESS_SPECIAL, /* loopback, link-local, cloud metadata: a rule for that exact address */
    ADDRESS_PRIVATE, /* not globally reachable, or the host's own */
    ADDRESS_PUBLIC,
};

enum {
    PUBLIC_RANGES_MAX = 32,
    HOST_ADDRESSES_MAX = 1024,
};

struct public_ranges {
    uint32_t count;
    struct range ranges[PUBLIC_RANGES_MAX];
};

struct host_addresses {
    uint32_t count;
    /* The host has more than fit. They cannot be told from others, so none counts as public. */
    uint32_t overflowed;
    struct address addresses[HOST_ADDRESSES_MAX];
};

struct guard {
    struct public_ranges treated_as_public; /* never lifts a special address or the host's own */
    struct host_addresses host;
};

enum address_class guard_classify(const struct guard *filter, const struct address *address);

/* The addresses of this network namespace that the fixed ranges do not already cover. */
MUST_CHECK int guard_read_host(const struct public_ranges *treated_as_public,
                               struct host_addresses *host);

/* The IPv4 address inside a NAT64, 6to4 or IPv4-compatible one. */
bool guard_embedded_ipv4(const struct address *address, struct address *embedded);

/* 198.18.0.0/15, from which guests get labels for names whose real address they may not have. */
#define STAND_IN_FIRST IPV4(198, 18, 0, 0)
#define STAND_IN_COUNT (1U << 17)

static inline bool ipv4_is_stand_in(uint32_t ipv4)
{
    return ipv4 - STAND_IN_FIRST < STAND_IN_COUNT;
}
