/* The ranges come from IANA's IPv4 and IPv6 special-purpose address registries. */
#include "lib/net/address_filter.h"

#include <ifaddrs.h>

#include "lib/base/error.h"

#define V4(a, b, c, d, bits)                                                                       \
    {                                                                                              \
        {{[10] = 0xff, 0xff, a, b, c, d}}, 96 + (bits)                                             \
    }
#define V6(bits, ...)                                                                              \
    {                                                                                              \
        {{__VA_ARGS__}}, bits                                                                      \
    }

static const struct ip_range special_ranges[] = {
    V4(0, 0, 0, 0, 8),                                       /* "this host": reaches loopback */
    V4(127, 0, 0, 0, 8),                                     /* loopback */
    V4(169, 254, 0, 0, 16),                                  /* link-local; most metadata */
    V4(100, 100, 100, 200, 32),                              /* Alibaba's metadata */
    V4(168, 63, 129, 16, 32),                                /* Azure's platform address */
    V4(192, 0, 0, 192, 32),                                  /* Oracle's older metadata */
    V6(127, 0),                                              /* unspecified, loopback */
    V6(10, 0xfe, 0x80),                                      /* link-local */
    V6(32, 0xfd, 0x00, 0x0e, 0xc2),                          /* AWS's metadata and DNS */
    V6(128, 0xfd, 0x20, 0x00, 0xce, [14] = 0x02, 0x54),      /* Google's metadata */
    V6(128, 0xfd, 0, 0, 0xc1, [12] = 0xa9, 0xfe, 0xa9, 0xfe) /* Oracle's metadata */
};

static const struct ip_range private_ranges[] = {
    V4(10, 0, 0, 0, 8),
    V4(100, 64, 0, 0, 10), /* carrier-grade NAT */
    V4(172, 16, 0, 0, 12),
    V4(192, 0, 0, 0, 24),   /* protocol assignments */
    V4(192, 0, 2, 0, 24),   /* documentation */
    V4(192, 88, 99, 0, 24), /* 6to4 relays */
    V4(192, 168, 0, 0, 16),
    V4(198, 18, 0, 0, 15),          /* benchmarking */
    V4(198, 51, 100, 0, 24),        /* documentation */
    V4(203, 0, 113, 0, 24),         /* documentation */
    V4(224, 0, 0, 0, 3),            /* multicast, reserved, broadcast */
    V6(23, 0x20, 0x01),             /* protocol assignments, with Teredo */
    V6(32, 0x20, 0x01, 0x0d, 0xb8), /* documentation */
    V6(16, 0x20, 0x02),             /* 6to4 */
    V6(20, 0x3f, 0xff),             /* documentation */
};

static const struct ip_range global_unicast = V6(3, 0x20);

static bool in_any(const struct ip_range *ranges, size_t count, const struct address *address)
{
    for (size_t i = 0; i < count; i++)
        if (ip_range_contains(&ranges[i], address))
            return true;
    return false;
}

bool address_extract_ipv4(const struct address *address, struct address *embedded)
{
    static const struct {
        struct ip_range range;
        size_t offset;
    } encodings[] = {
        {V6(96, 0, 0x64, 0xff, 0x9b), 12},       /* NAT64 */
        {V6(48, 0, 0x64, 0xff, 0x9b, 0, 1), 12}, /* NAT64 for local use */
        {V6(16, 0x20, 0x02), 2},                 /* 6to4 */
        {V6(96, [8] = 0xff, 0xff), 12},          /* IPv4-translated */
        {V6(96, 0), 12},                         /* IPv4-compatible */
    };

    for (size_t i = 0; i < ARRAY_SIZE(encodings); i++) {
        if (!ip_range_contains(&encodings[i].range, address))
            continue;
        const uint8_t *bytes = address->bytes + encodings[i].offset;
        *embedded = address_from_ipv4(IPV4(bytes[0], bytes[1], bytes[2], bytes[3]));
        return true;
    }
    return false;
}

static enum address_class classify_by_range(const struct public_ranges *treated_as_public,
                                            const struct address *address)
{
    struct address inner = *address;

    if (!address_is_ipv4(address))
        address_extract_ipv4(address, &inner);
    if (in_any(special_ranges, ARRAY_SIZE(special_ranges), &inner))
        return ADDRESS_SPECIAL;
    if (in_any(treated_as_public->ranges, treated_as_public->count, address))
        return ADDRESS_PUBLIC;
    if (!address_is_ipv4(address) && !ip_range_contains(&global_unicast, address))
        return ADDRESS_PRIVATE;
    return in_any(private_ranges, ARRAY_SIZE(private_ranges), address) ? ADDRESS_PRIVATE
                                                                       : ADDRESS_PUBLIC;
}

static enum address_class classify(const struct address_filter *filter,
                                   const struct address *address)
{
    enum address_class class = classify_by_range(&filter->treated_as_public, address);

    if (class != ADDRESS_PUBLIC)
        return class;
    for (size_t i = 0; i < filter->host.count; i++)
        if (address_equal(&filter->host.addresses[i], address))
            return ADDRESS_PRIVATE;
    return filter->host.overflowed ? ADDRESS_PRIVATE : ADDRESS_PUBLIC;
}

/*
 * Also classifies an embedded IPv4 address. The config may declare a NAT64 prefix public, and that
 * must not expose the private IPv4 addresses behind it.
 */
enum address_class address_filter_classify(const struct address_filter *filter,
                                           const struct address *address)
{
    const enum address_class class = classify(filter, address);
    struct address inner;

    if (class == ADDRESS_PUBLIC && !address_is_ipv4(address) &&
        address_extract_ipv4(address, &inner))
        return classify(filter, &inner);
    return class;
}

int address_filter_read_host(const struct public_ranges *treated_as_public,
                             struct host_addresses *host)
{
    struct ifaddrs *interfaces;

    if (getifaddrs(&interfaces) < 0)
        return errno_code();
    memset(host, 0, sizeof(*host));
    for (const struct ifaddrs *interface = interfaces; interface; interface = interface->ifa_next) {
        struct address address;
        if (!interface->ifa_addr || address_from_socket(interface->ifa_addr, &address) < 0 ||
            classify_by_range(treated_as_public, &address) != ADDRESS_PUBLIC)
            continue;
        if (host->count < ARRAY_SIZE(host->addresses))
            host->addresses[host->count++] = address;
        else
            host->overflowed = true;
    }
    freeifaddrs(interfaces);
    return 0;
}
