/* IP addresses and ranges. IPv4 is held in its IPv6-mapped form, so one type serves both. */
#pragma once

#include <netinet/in.h>

#include "lib/base/slice.h"

struct address {
    uint8_t bytes[16];
};

struct range {
    struct address first;
    uint8_t bits; /* of 128: an IPv4 /24 has 120 */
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

/* A bare IPv4 address, as guests have, is a uint32_t in host order. */
struct address address_from_ipv4(uint32_t ipv4);
uint32_t address_to_ipv4(const struct address *address);
bool address_is_ipv4(const struct address *address);
bool address_equal(const struct address *a, const struct address *b);

/* Dotted decimal with four parts, or IPv6 with no zone. */
MUST_CHECK int address_parse(struct slice text, struct address *address);
struct address_text address_format(const struct address *address);
struct address_text ipv4_format(uint32_t ipv4);

socklen_t address_to_socket(const struct address *address, uint16_t port,
                            union socket_address *socket_address);
MUST_CHECK int address_from_socket(const struct sockaddr *socket_address, struct address *address);

/* An address, or ADDRESS/BITS. Fails with -EDOM if bits are set beyond the prefix. */
MUST_CHECK int range_parse(struct slice text, struct range *range);
struct address_text range_format(const struct range *range);
/* The range of that size around an address. */
struct range range_around(const struct address *address, unsigned bits);
/* An IPv6 range holds no IPv4 address, ::/0 included. */
bool range_contains(const struct range *range, const struct address *address);
