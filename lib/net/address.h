/* IP addresses and CIDR ranges. IPv4 is stored IPv4-mapped, so one type serves both families. */
#pragma once

#include <netinet/in.h>

#include "lib/base/slice.h"

struct address {
    uint8_t bytes[16];
};

struct ip_range {
    struct address first;
    uint8_t bits; /* the IPv6 prefix length: 120 for an IPv4 /24 */
};

struct ipv4_range {
    uint32_t first, size; /* in host byte order */
};

struct address_text {
    char text[INET6_ADDRSTRLEN + sizeof("/128")];
};

union socket_address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

#define IPV4(a, b, c, d) ((uint32_t)(a) << 24 | (uint32_t)(b) << 16 | (uint32_t)(c) << 8 | (d))

/* A bare IPv4 address, such as a guest's, is a uint32_t in host byte order. */
struct address address_from_ipv4(uint32_t ipv4);
uint32_t address_to_ipv4(const struct address *address);
bool address_is_ipv4(const struct address *address);
bool address_is_loopback(const struct address *address);
bool address_equal(const struct address *a, const struct address *b);

/* Accepts four-part dotted decimal, or IPv6 without a zone. */
MUST_CHECK int address_parse(struct slice text, struct address *address);
struct address_text address_format(const struct address *address);
struct address_text ipv4_format(uint32_t ipv4);

socklen_t address_to_socket(const struct address *address, uint16_t port,
                            union socket_address *socket_address);
MUST_CHECK int address_from_socket(const struct sockaddr *socket_address, struct address *address);

/* Accepts ADDRESS or ADDRESS/BITS. Fails with -EDOM if any host bit is set. */
MUST_CHECK int ip_range_parse(struct slice text, struct ip_range *range);
struct address_text ip_range_format(const struct ip_range *range);
/* The range with that IPv6 prefix length that contains the address. */
struct ip_range ip_range_around(const struct address *address, unsigned bits);
/* No IPv6 range contains an IPv4 address, not even ::/0. */
bool ip_range_contains(const struct ip_range *range, const struct address *address);

static inline bool ipv4_range_contains(struct ipv4_range range, uint32_t ipv4)
{
    return ipv4 - range.first < range.size;
}
