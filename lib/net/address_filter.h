/*
 * The address filter, which protects against SSRF. It classifies a destination address, and the
 * class decides how specific a policy rule must be before the gateway connects to it.
 */
#pragma once

#include "lib/net/address.h"

enum address_class {
    ADDRESS_SPECIAL, /* loopback, link-local, cloud metadata: needs a rule for that address */
    ADDRESS_PRIVATE, /* not globally reachable, or one of the host's own */
    ADDRESS_PUBLIC,
};

enum {
    PUBLIC_RANGES_MAX = 32,
    HOST_ADDRESSES_MAX = 1024,
};

struct public_ranges {
    uint32_t count;
    struct ip_range ranges[PUBLIC_RANGES_MAX];
};

struct host_addresses {
    uint32_t count;
    /* The host has more addresses than fit. Any address could be its own, so none is public. */
    uint32_t overflowed;
    struct address addresses[HOST_ADDRESSES_MAX];
};

struct address_filter {
    struct public_ranges treated_as_public; /* never applies to special or host addresses */
    struct host_addresses host;
};

enum address_class address_filter_classify(const struct address_filter *filter,
                                           const struct address *address);

/* Lists this network namespace's own addresses that would otherwise be classified as public. */
MUST_CHECK int address_filter_read_host(const struct public_ranges *treated_as_public,
                                        struct host_addresses *host);

/* Extracts the IPv4 address from a NAT64, 6to4, IPv4-translated or IPv4-compatible address. */
bool address_extract_ipv4(const struct address *address, struct address *embedded);
