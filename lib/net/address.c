#include "lib/net/address.h"

#include <arpa/inet.h>
#include <errno.h>

#include "lib/base/buffer.h"
#include "lib/base/text.h"

enum {
    IPV4_OFFSET = 12,
    IPV4_PREFIX_BITS = 96,
};

static const struct address ipv4_base = {{[10] = 0xff, [11] = 0xff}};

struct address address_from_ipv4(uint32_t ipv4)
{
    struct address address = ipv4_base;
    uint32_t wire = htonl(ipv4);

    memcpy(address.bytes + IPV4_OFFSET, &wire, sizeof(wire));
    return address;
}

uint32_t address_to_ipv4(const struct address *address)
{
    uint32_t wire;

    memcpy(&wire, address->bytes + IPV4_OFFSET, sizeof(wire));
    return ntohl(wire);
}

bool address_is_ipv4(const struct address *address)
{
    return memcmp(address->bytes, ipv4_base.bytes, IPV4_OFFSET) == 0;
}

bool address_is_loopback(const struct address *address)
{
    return address_is_ipv4(address) ? address_to_ipv4(address) >> 24 == IN_LOOPBACKNET
                                    : address_equal(address, &(struct address){{[15] = 1}});
}

bool address_equal(const struct address *a, const struct address *b)
{
    return memcmp(a->bytes, b->bytes, sizeof(a->bytes)) == 0;
}

int address_parse(struct slice text, struct address *address)
{
    char terminated[INET6_ADDRSTRLEN];
    struct address parsed = ipv4_base;

    if (!slice_is_alphanumeric_or(text, ".:") || !TEXT_COPY(terminated, text))
        return -EINVAL;
    if (inet_pton(AF_INET, terminated, parsed.bytes + IPV4_OFFSET) != 1 &&
        inet_pton(AF_INET6, terminated, parsed.bytes) != 1)
        return -EINVAL;
    *address = parsed;
    return 0;
}

struct address_text ipv4_format(uint32_t ipv4)
{
    struct address_text out = {0};
    struct buffer buffer = BUFFER_IN(out.text);

    for (int shift = 24; shift >= 0; shift -= 8) {
        buffer_add_decimal(&buffer, ipv4 >> shift & 0xff);
        if (shift > 0)
            buffer_add(&buffer, SLICE("."));
    }
    return out;
}

struct address_text address_format(const struct address *address)
{
    struct address_text out;

    if (address_is_ipv4(address))
        return ipv4_format(address_to_ipv4(address));
    inet_ntop(AF_INET6, address->bytes, out.text, sizeof(out.text));
    return out;
}

socklen_t address_to_socket(const struct address *address, uint16_t port,
                            union socket_address *socket_address)
{
    if (address_is_ipv4(address)) {
        socket_address->v4 = (struct sockaddr_in){
            .sin_family = AF_INET,
            .sin_port = htons(port),
            .sin_addr.s_addr = htonl(address_to_ipv4(address)),
        };
        return sizeof(socket_address->v4);
    }
    socket_address->v6 = (struct sockaddr_in6){.sin6_family = AF_INET6, .sin6_port = htons(port)};
    memcpy(&socket_address->v6.sin6_addr, address->bytes, sizeof(address->bytes));
    return sizeof(socket_address->v6);
}

int address_from_socket(const struct sockaddr *socket_address, struct address *address)
{
    const void *any = socket_address;

    if (socket_address->sa_family == AF_INET)
        *address = address_from_ipv4(ntohl(((const struct sockaddr_in *)any)->sin_addr.s_addr));
    else if (socket_address->sa_family == AF_INET6)
        memcpy(address->bytes, &((const struct sockaddr_in6 *)any)->sin6_addr, sizeof(*address));
    else
        return -EAFNOSUPPORT;
    return 0;
}

struct ip_range ip_range_around(const struct address *address, unsigned bits)
{
    struct ip_range range = {.bits = (uint8_t)bits};

    memcpy(range.first.bytes, address->bytes, bits / 8);
    if (bits % 8 != 0)
        range.first.bytes[bits / 8] = (uint8_t)(address->bytes[bits / 8] & 0xff00U >> bits % 8);
    return range;
}

int ip_range_parse(struct slice text, struct ip_range *range)
{
    struct slice suffix;
    struct address address;
    uint64_t bits = 128;
    bool has_bits = slice_cut(text, '/', &text, &suffix);

    if (address_parse(text, &address) < 0)
        return -EINVAL;
    if (has_bits) {
        unsigned implied = slice_contains(text, ":") ? 0 : IPV4_PREFIX_BITS;
        if (slice_to_number(suffix, 10, 128 - implied, &bits) < 0)
            return -EINVAL;
        bits += implied;
    }

    struct ip_range parsed = ip_range_around(&address, (unsigned)bits);
    if (!address_equal(&parsed.first, &address))
        return -EDOM;
    *range = parsed;
    return 0;
}

struct address_text ip_range_format(const struct ip_range *range)
{
    struct address_text first = address_format(&range->first), out;

    if (range->bits == 128)
        return first;
    TEXT_FORMAT(out.text, "%s/%d", first.text,
                range->bits - (address_is_ipv4(&range->first) ? IPV4_PREFIX_BITS : 0));
    return out;
}

bool ip_range_contains(const struct ip_range *range, const struct address *address)
{
    size_t full_bytes = range->bits / 8;
    unsigned extra_bits = range->bits % 8;

    if (memcmp(range->first.bytes, address->bytes, full_bytes) != 0)
        return false;
    if (extra_bits > 0 &&
        (range->first.bytes[full_bytes] ^ address->bytes[full_bytes]) >> (8 - extra_bits) != 0)
        return false;
    return range->bits >= IPV4_PREFIX_BITS || !address_is_ipv4(address);
}
