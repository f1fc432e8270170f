/*
 * Two sets of tables. Those named "postern" let nothing out but replies to inbound connections, and
 * stay when the gateway goes. "postern-capture" redirects TCP and DNS to the listeners. It belongs
 * to the supervisor's socket and vanishes with it, so no rule ever points at a port that is free.
 *
 * No rule reads a packet's mark. Direction comes from connection tracking, and a frame that did not
 * come through the IP stack is known by having no route.
 */
#include "netsetup/in_place/rules.h"

#include <linux/netfilter/nf_conntrack_common.h>
#include <linux/netfilter/nf_conntrack_tuple_common.h>
#include <linux/rtnetlink.h>
#include <net/if_arp.h>
#include <netinet/icmp6.h>
#include <netinet/ip_icmp.h>
#include <netinet/tcp.h>

#include "netsetup/kernel/nft_fields.h"

#define CAPTURE_TABLE "postern-capture"
#define DIRECTION NFT_CONNECTION(DIRECTION, 1)
#define STATE NFT_CONNECTION(STATE, 4)
#define STATUS NFT_CONNECTION(STATUS, 4)

enum {
    BEFORE_OTHER_NAT = -150
};

static const uint8_t tcp = IPPROTO_TCP, udp = IPPROTO_UDP, reply = IP_CT_DIR_REPLY;
static const uint32_t local = RTN_LOCAL;
/* Of the links behind which a VM may be. */
static const char inner_kinds[][IFNAMSIZ] = {"tun", "bridge"};
static const uint16_t closing_families[] = {NFPROTO_IPV4, NFPROTO_IPV6, NFPROTO_NETDEV};

static void match_port(struct nft *nft, const uint8_t *protocol, struct nft_field field,
                       uint16_t port)
{
    const uint16_t wire_port = htons(port);

    nft_match(nft, PROTOCOL, protocol);
    nft_match(nft, field, &wire_port);
}

static void match_tcp(struct nft *nft, bool opening)
{
    nft_match(nft, PROTOCOL, &tcp);
    nft_match_masked(nft, TCP_FLAGS, TH_SYN, opening ? TH_SYN : 0);
}

static void match_no_uplink(struct nft *nft, const struct enclosure *enclosure,
                            struct nft_field link)
{
    for (size_t i = 0; i < enclosure->uplink_count; i++)
        nft_match_not(nft, link, &enclosure->uplinks[i]);
}

/* A connection from the namespace into its VM is inbound, as when an operator logs in there. */
static void accept_towards_vm(struct nft *nft, const struct enclosure *enclosure, const char *chain)
{
    const uint16_t ethernet = ARPHRD_ETHER;

    if (enclosure->quarantined)
        return;
    nft_rule(nft, chain);
    nft_match(nft, OUT_LINK_KIND, inner_kinds[0]);
    nft_match(nft, NFT_META(OIFTYPE, 2), &ethernet);
    match_no_uplink(nft, enclosure, OUT_LINK);
    nft_end_verdict(nft, NF_ACCEPT, NULL);
}

static void write_capture_table(struct nft *nft, const struct enclosure *enclosure)
{
    nft_replace_table(nft, true);
    nft_add_chain(nft, "capture", NFT_NO_HOOK, 0);
    for (size_t i = LINK_DNS_UDP; i <= LINK_DNS_TCP; i++) {
        nft_rule(nft, "capture");
        match_port(nft, i == LINK_DNS_UDP ? &udp : &tcp, DESTINATION_PORT, YARD_DNS_PORT);
        nft_end_redirect(nft, enclosure->ports[i]);
    }
    nft_rule(nft, "capture");
    match_tcp(nft, true);
    nft_match_not(nft, NFT_DESTINATION_TYPE, &local);
    nft_end_redirect(nft, enclosure->ports[LINK_TCP]);

    nft_add_hook(nft, &(struct nft_hook){"output", NF_INET_LOCAL_OUT, BEFORE_OTHER_NAT,
                                         .accepts = true, .translates = true});
    accept_towards_vm(nft, enclosure, "output");
    nft_rule(nft, "output");
    nft_end_verdict(nft, NFT_JUMP, "capture");
    nft_add_hook(nft, &(struct nft_hook){"prerouting", NF_INET_PRE_ROUTING, BEFORE_OTHER_NAT,
                                         .accepts = true, .translates = true});
    for (size_t i = 0; i < ARRAY_SIZE(inner_kinds); i++) {
        nft_rule(nft, "prerouting");
        nft_match(nft, LINK_KIND, inner_kinds[i]);
        match_no_uplink(nft, enclosure, LINK);
        nft_end_verdict(nft, NFT_JUMP, "capture");
    }

    nft_add_hook(nft, &(struct nft_hook){"input", NF_INET_LOCAL_IN, .accepts = true});
    for (size_t i = 0; i < LINK_DROPS; i++) {
        nft_rule(nft, "input");
        match_port(nft, i == LINK_DNS_UDP ? &udp : &tcp, DESTINATION_PORT, enclosure->ports[i]);
        nft_match_not(nft, DIRECTION, &reply);
        nft_match_masked(nft, STATUS, IPS_DST_NAT, 0);
        nft_end_reject(nft, NFT_REJECT_ICMP_UNREACH, ICMP_PORT_UNREACH);
    }
}

static void write_refusal_chain(struct nft *nft, uint8_t icmp_code)
{
    nft_add_chain(nft, "refuse", NFT_NO_HOOK, 0);
    nft_rule(nft, "refuse");
    nft_match_limit(nft, LOGS_PER_SECOND, LOG_BURST);
    nft_log(nft, YARD_LOG_GROUP);
    nft_end(nft);
    nft_rule(nft, "refuse");
    nft_match(nft, PROTOCOL, &tcp);
    nft_end_reject(nft, NFT_REJECT_TCP_RST, 0);
    nft_rule(nft, "refuse");
    nft_end_reject(nft, NFT_REJECT_ICMP_UNREACH, icmp_code);
}

/* Tracking takes whoever speaks first for the opener, so an old outbound connection could pose as
 * inbound. */
static void refuse_strays(struct nft *nft, const char *chain)
{
    const uint32_t new = NF_CT_STATE_BIT(IP_CT_NEW);

    nft_rule(nft, chain);
    match_tcp(nft, false);
    nft_match_masked(nft, STATE, new, new);
    nft_end_verdict(nft, NF_DROP, NULL);
}

/* Inbound connections that are older than the tracking. */
static void accept_served(struct nft *nft, const struct enclosure *enclosure, const char *chain,
                          struct nft_field field)
{
    for (size_t i = 0; i < enclosure->served_count && !enclosure->quarantined; i++) {
        const uint16_t port = htons(enclosure->served[i]);
        nft_rule(nft, chain);
        match_tcp(nft, false);
        nft_match(nft, field, &port);
        nft_end_verdict(nft, NF_ACCEPT, NULL);
    }
}

static void write_output_chain(struct nft *nft, const struct enclosure *enclosure)
{
    const uint32_t dockers_resolver = htonl(IPV4(127, 0, 0, 11));

    nft_add_chain(nft, "output", NF_INET_LOCAL_OUT, 0);
    nft_rule(nft, "output"); /* it also listens on a high port, and asks from outside */
    nft_match(nft, IP_DESTINATION, &dockers_resolver);
    nft_end_verdict(nft, NFT_GOTO, "refuse");
    nft_rule(nft, "output");
    nft_match(nft, NFT_DESTINATION_TYPE, &local);
    nft_end_verdict(nft, NF_ACCEPT, NULL);
    nft_rule(nft, "output");
    nft_match(nft, DIRECTION, &reply);
    if (enclosure->quarantined) { /* only the listeners' own, to a VM */
        match_no_uplink(nft, enclosure, OUT_LINK);
        nft_match_masked(nft, STATUS, IPS_DST_NAT, IPS_DST_NAT);
    }
    nft_end_verdict(nft, NF_ACCEPT, NULL);
    accept_towards_vm(nft, enclosure, "output");
    accept_served(nft, enclosure, "output", SOURCE_PORT);
    nft_rule(nft, "output");
    nft_end_verdict(nft, NFT_GOTO, "refuse");
}

static void write_forward_chain(struct nft *nft, const struct enclosure *enclosure)
{
    nft_add_chain(nft, "forward", NF_INET_FORWARD, 0);
    refuse_strays(nft, "forward");
    for (size_t i = 0; i < enclosure->uplink_count && !enclosure->quarantined; i++) {
        for (size_t kind = 0; kind < ARRAY_SIZE(inner_kinds); kind++) {
            nft_rule(nft, "forward");
            nft_match(nft, LINK, &enclosure->uplinks[i]);
            nft_match(nft, OUT_LINK_KIND, inner_kinds[kind]);
            match_no_uplink(nft, enclosure, OUT_LINK);
            nft_match_not(nft, DIRECTION, &reply);
            nft_end_verdict(nft, NF_ACCEPT, NULL);
        }
        nft_rule(nft, "forward");
        nft_match(nft, OUT_LINK, &enclosure->uplinks[i]);
        nft_match(nft, DIRECTION, &reply);
        nft_end_verdict(nft, NF_ACCEPT, NULL);
    }
    nft_rule(nft, "forward");
    nft_end_verdict(nft, NFT_GOTO, "refuse");
}

static void write_ipv4_table(struct nft *nft, const struct enclosure *enclosure)
{
    const int loopback = LOOPBACK_INDEX;

    write_refusal_chain(nft, ICMP_PKT_FILTERED);
    write_output_chain(nft, enclosure);
    write_forward_chain(nft, enclosure);
    nft_add_hook(nft, &(struct nft_hook){"input", NF_INET_LOCAL_IN, .accepts = true});
    nft_rule(nft, "input");
    nft_match(nft, LINK, &loopback);
    nft_end_verdict(nft, NF_ACCEPT, NULL);
    accept_served(nft, enclosure, "input", DESTINATION_PORT);
    refuse_strays(nft, "input");
    for (size_t i = 0; i < enclosure->uplink_count && enclosure->quarantined; i++) {
        nft_rule(nft, "input");
        nft_match(nft, LINK, &enclosure->uplinks[i]);
        nft_end_verdict(nft, NF_DROP, NULL);
    }
}

static void write_ipv6_table(struct nft *nft)
{
    static const uint8_t icmp = IPPROTO_ICMPV6;
    const int loopback = LOOPBACK_INDEX;

    write_refusal_chain(nft, ICMP6_DST_UNREACH_ADMIN);
    nft_add_chain(nft, "forward", NF_INET_FORWARD, 0);
    nft_add_chain(nft, "output", NF_INET_LOCAL_OUT, 0);
    nft_rule(nft, "output");
    nft_match(nft, OUT_LINK, &loopback);
    nft_end_verdict(nft, NF_ACCEPT, NULL);
    nft_rule(nft, "output"); /* the kernel's own chatter is not worth a record */
    nft_match_not(nft, PROTOCOL, &icmp);
    nft_end_verdict(nft, NFT_GOTO, "refuse");
}

/* Packet sockets and tc go round the IP stack, and meet only this. */
static void write_frame_chain(struct nft *nft)
{
    static const uint8_t arp[] = {0x08, 0x06};

    nft_add_chain(nft, "frames", NFT_NO_HOOK, 0);
    nft_rule(nft, "frames");
    nft_match_masked(nft, NFT_META(RTCLASSID, 4), 0, 0);
    nft_end_verdict(nft, NF_ACCEPT, NULL);
    nft_add_chain(nft, "record", NFT_NO_HOOK, 0);
    nft_rule(nft, "record");
    nft_match_limit(nft, LOGS_PER_SECOND, LOG_BURST);
    nft_log(nft, YARD_LOG_GROUP);
    nft_end(nft);
    nft_rule(nft, "frames"); /* the kernel's own ARP has no socket */
    nft_match_masked(nft, NFT_META(SKUID, 4), 0, 0);
    nft_end_verdict(nft, NFT_GOTO, "record");
    nft_rule(nft, "frames");
    nft_match(nft, NFT_META(PROTOCOL, 2), arp);
    nft_end_verdict(nft, NF_ACCEPT, NULL);
    nft_rule(nft, "frames");
    nft_end_verdict(nft, NFT_GOTO, "record");
}

void enclosure_rules_write(struct nft *nft, const struct enclosure *enclosure)
{
    const char *closing_table = nft->table;

    nft->family = NFPROTO_IPV4;
    nft->table = CAPTURE_TABLE;
    write_capture_table(nft, enclosure);
    nft->table = closing_table;
    nft_replace_table(nft, false);
    write_ipv4_table(nft, enclosure);
    nft->family = NFPROTO_IPV6;
    nft_replace_table(nft, false);
    write_ipv6_table(nft);
    nft->family = NFPROTO_NETDEV;
    nft_replace_table(nft, false);
    write_frame_chain(nft);
}

void enclosure_rules_cover_link(struct nft *nft, const struct enclosure *enclosure,
                                const struct link_facts *link)
{
    bool leads_inward = strcmp(link->kind, "tun") == 0;
    char chain[32];

    for (size_t i = 0; i < enclosure->uplink_count; i++)
        leads_inward &= link->index != enclosure->uplinks[i];
    if (leads_inward || link->index == LOOPBACK_INDEX)
        return;
    TEXT_FORMAT(chain, "link-%d", link->index);
    nft_add_hook(nft, &(struct nft_hook){chain, NF_NETDEV_EGRESS, .device = link->name});
    nft_rule(nft, chain);
    nft_end_verdict(nft, NFT_JUMP, "frames");
}

void enclosure_rules_remove(struct nft *nft, bool all)
{
    for (size_t i = 0; all && i < ARRAY_SIZE(closing_families); i++) {
        nft->family = closing_families[i];
        nft_delete_table(nft, false);
    }
    nft->family = NFPROTO_IPV4;
    nft->table = CAPTURE_TABLE;
    nft_delete_table(nft, true);
}
