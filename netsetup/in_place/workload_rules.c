/*
 * A packet with a loopback address cannot leave its namespace. So a query's addresses are changed
 * to link-local ones on the way out, and the reply's are changed back. That needs no NAT, which
 * would make the workload's kernel track all of its connections.
 */
#include "netsetup/in_place/workload_rules.h"

#include <linux/rtnetlink.h>

#include "netsetup/in_place/workload_sockets.h"
#include "netsetup/kernel/nft_fields.h"

#define QUERY_SOURCE IPV4(169, 254, 80, 3) /* in place of 127.0.0.1 */
#define SOURCE_BITS (QUERY_SOURCE ^ INADDR_LOOPBACK)
#define RESOLVER_BITS (IPV4(169, 254, 0, 0) ^ IPV4(127, 0, 0, 0))

enum {
    BEFORE_TRACKING = -350, /* and so before Docker's own NAT for its resolver */
    AFTER_NAT = 200,
};

int workload_routes_set(struct mnl_socket *route, bool present)
{
    const struct ipv4_route replies = {RTN_LOCAL, RT_TABLE_LOCAL, QUERY_SOURCE,
                                       .link = LOOPBACK_INDEX};
    const struct ipv4_route first_release = {RTN_UNICAST, RT_TABLE_MAIN, .link = LOOPBACK_INDEX,
                                             .metric = INT32_MAX};
    const int status = rtnl_set_up(route, LOOPBACK_INDEX);

    ignore_result(rtnl_set_route(route, &first_release, false));
    return status < 0 ? status : rtnl_set_route(route, &replies, present);
}

static void end_flipped(struct nft_batch *nft, struct nft_field client, struct nft_field resolver)
{
    nft_flip_address(nft, client, SOURCE_BITS);
    nft_flip_address(nft, resolver, RESOLVER_BITS);
    nft_end_verdict(nft, NF_ACCEPT, NULL);
}

static void write_dns_chains(struct nft_batch *nft, bool changes_addresses)
{
    static const uint8_t protocols[] = {IPPROTO_UDP, IPPROTO_TCP};
    const uint16_t port = htons(YARD_DNS_PORT);

    nft_add_hook(nft, &(struct nft_hook){"queries", NF_INET_LOCAL_OUT, BEFORE_TRACKING,
                                         .accepts_by_default = true, .reroutes = true});
    nft_add_hook(nft, &(struct nft_hook){"replies", NF_INET_LOCAL_IN, AFTER_NAT,
                                         .accepts_by_default = true});
    for (size_t i = 0; changes_addresses && i < ARRAY_SIZE(protocols); i++) {
        nft_rule(nft, "queries");
        nft_match(nft, IP_SOURCE, &(uint32_t){htonl(INADDR_LOOPBACK)});
        nft_match_masked(nft, IP_DESTINATION, htonl(IN_CLASSA_NET), htonl(IPV4(127, 0, 0, 0)));
        nft_match(nft, PROTOCOL, &protocols[i]);
        nft_match(nft, DESTINATION_PORT, &port);
        end_flipped(nft, IP_SOURCE, IP_DESTINATION);
        nft_rule(nft, "replies");
        nft_match(nft, IP_DESTINATION, &(uint32_t){htonl(QUERY_SOURCE)});
        nft_match(nft, PROTOCOL, &protocols[i]);
        end_flipped(nft, IP_DESTINATION, IP_SOURCE);
    }
    nft_rule(nft, "replies"); /* in case Docker starts its resolver after the attach */
    nft_match(nft, IP_DESTINATION, &(uint32_t){htonl(DOCKER_RESOLVER)});
    nft_end_verdict(nft, NF_DROP, NULL);
}

static void write_link_chain(struct nft_batch *nft)
{
    static const char kinds[][IFNAMSIZ] = {"veth", "macvlan", "ipvlan", "netkit"};

    nft_add_hook(nft,
                 &(struct nft_hook){"links", NF_INET_POST_ROUTING, .accepts_by_default = true});
    nft_rule(nft, "links");
    nft_match_masked(nft, OUT_LINK, ~(LINK_NUMBERS - 1U), OUTER_INDEX_BASE); /* a replacement */
    nft_end_verdict(nft, NF_ACCEPT, NULL);
    for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
        nft_rule(nft, "links");
        nft_match(nft, OUT_LINK_KIND, kinds[i]);
        nft_end_verdict(nft, NF_DROP, NULL);
    }
}

static void delete_tables(struct nft_batch *nft)
{
    static const uint16_t families[] = {NFPROTO_NETDEV, NFPROTO_IPV6, NFPROTO_IPV4};

    for (size_t i = 0; i < ARRAY_SIZE(families); i++) {
        nft->family = families[i];
        nft_delete_table(nft);
    }
}

static int commit_rules(struct mnl_socket *filter, bool changes_addresses)
{
    struct nft_batch nft;

    nft_begin(&nft);
    delete_tables(&nft);
    nft.family = NFPROTO_IPV4;
    nft_add_table(&nft);
    write_dns_chains(&nft, changes_addresses);
    write_link_chain(&nft);
    nft.family = NFPROTO_IPV6;
    nft_add_table(&nft);
    write_link_chain(&nft);
    return nft_commit(&nft, filter);
}

/*
 * Some kernels let no rule change a packet in a namespace that belongs to another user namespace.
 * A query to a loopback address then gets no answer, and all else works.
 */
int workload_rules_write(struct mnl_socket *filter)
{
    const int status = commit_rules(filter, true);
    return status == -EPERM ? commit_rules(filter, false) : status;
}

int workload_rules_remove(struct mnl_socket *filter)
{
    struct nft_batch nft;

    nft_begin(&nft);
    delete_tables(&nft);
    return nft_commit(&nft, filter);
}

bool workload_rules_exist(struct mnl_socket *filter)
{
    return nft_has_table(filter, NFPROTO_IPV4);
}
