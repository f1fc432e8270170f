#include "dnsd/local_names.h"

#define REVERSE_IPV4 "in-addr.arpa"
#define REVERSE_IPV6 "ip6.arpa"

enum {
    LOCAL_TTL = 5 /* an address may soon stand for another name */
};

/* The name of an address lists its four numbers in reverse order. */
static int parse_reverse_name(const struct hostname *name, uint32_t *ipv4)
{
    struct slice numbers = hostname_slice(name);
    struct address reversed;

    if (!slice_strip_suffix(&numbers, "." REVERSE_IPV4) || address_parse(numbers, &reversed) < 0)
        return -EINVAL;
    *ipv4 = __builtin_bswap32(address_to_ipv4(&reversed));
    return 0;
}

static int find_name(struct dns_guest *guest, uint32_t ipv4, struct hostname *name)
{
    if (ipv4 >> 24 == IN_LOOPBACKNET)
        return hostname_parse(SLICE("localhost"), name);
    if (link_is_standalone(guest->entry.attachment.kind))
        return -ENOENT;
    return address_map_find(&guest->address_map, ipv4, name);
}

static struct dns_reply answer_reverse(struct dns_guest *guest, const struct dns_query *query,
                                       struct buffer *storage)
{
    char bytes[DNS_QUESTION_MAX];
    struct buffer labels = BUFFER_IN(bytes);
    struct hostname name;
    uint32_t ipv4;

    if (parse_reverse_name(&query->name, &ipv4) < 0 || find_name(guest, ipv4, &name) < 0)
        return (struct dns_reply){.code = DNS_NXDOMAIN};
    dns_name_write(&name, &labels);
    buffer_add_prefixed(storage, buffer_slice(&labels), 2);
    return (struct dns_reply){.ttl = LOCAL_TTL, .records = buffer_slice(storage)};
}

static struct dns_reply answer_localhost(const struct dns_query *query, struct buffer *storage)
{
    const uint32_t loopback = htonl(INADDR_LOOPBACK);

    if (query->type == DNS_TYPE_A)
        buffer_add_prefixed(storage, SLICE_OF_OBJECT(loopback), 2);
    return (struct dns_reply){.ttl = LOCAL_TTL, .records = buffer_slice(storage)};
}

bool local_names_answer(struct dns_guest *guest, const struct dns_query *query,
                        const struct decision *decision, struct dns_reply *reply,
                        struct buffer *storage)
{
    const struct hostname *name = &query->name;
    const bool is_named_by_rule = decision->rule && !decision->by_star;

    if (query->type == DNS_TYPE_PTR &&
        (hostname_is_within(name, REVERSE_IPV4) || hostname_is_within(name, REVERSE_IPV6)))
        *reply = answer_reverse(guest, query, storage);
    else if (!is_named_by_rule && hostname_is_within(name, "localhost"))
        *reply = answer_localhost(query, storage);
    else
        return false;
    return true;
}
