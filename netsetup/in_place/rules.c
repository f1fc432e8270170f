/*
 * There are two kinds of table. The tables named "postern" block all outbound traffic except
 * replies to inbound connections, and stay when the gateway exits. The table "postern-capture"
 * redirects TCP and DNS to the listeners. The supervisor's netlink socket owns that table, so it
 * disappears with the supervisor, and no rule ever redirects to a port that is free.
 *
 * No rule reads a packet's mark. A packet's direction comes from connection tracking, and a frame
 * that bypassed the IP stack is recognised by having no route.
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
/* The kinds of link that may have a VM behind them. */
static const char vm_link_kinds[][IFNAMSIZ] = {"tun", "bridge"};
static const uint16_t blocking_families[] = {NFPROTO_IPV4, NFPROTO_IPV6, NFPROTO_NETDEV};

static void match_port(struct nft_batch *nft, const uint8_t *protocol, struct nft_field field,
                       uint16_t port)
{
    const uint16_t wire_port = htons(port);

    nft_match(nft, PROTOCOL, protocol);
    nft_match(nft, field, &wire_port);
}

static void match_tcp(struct nft_batch *nft, bool is_syn)
{
    nft_match(nft, PROTOCOL, &tcp);
    nft_match_masked(nft, TCP_FLAGS, TH_SYN, is_syn ? TH_SYN : 0);
}

static void match_no_uplink(struct nft_batch *nft, const struct in_place_attachment *attachment,
                            struct nft_field link)
{
    for (size_t i = 0; i < attachment->uplink_count; i++)
        nft_match_not(nft, link, &attachment->uplinks[i]);
}

/* A connection from the namespace to its VM counts as inbound, such as an operator's login. */
static void accept_towards_vm(struct nft_batch *nft, const struct in_place_attachment *attachment,
                              const char *chain)
{
    const uint16_t ethernet = ARPHRD_ETHER;

    if (attachment->quarantined)
        return;
    nft_rule(nft, chain);
    nft_match(nft, OUT_LINK_KIND, vm_link_kinds[0]);
    nft_match(nft, NFT_META(OIFTYPE, 2), &ethernet);
    match_no_uplink(nft, attachment, OUT_LINK);
    nft_end_verdict(nft, NF_ACCEPT, NULL);
}

static void write_capture_table(struct nft_batch *nft, const struct in_place_attachment *attachment)
{
    nft_replace_table(nft, true);
    nft_add_chain(nft, "capture", NFT_NO_HOOK, 0);
    for (size_t i = LINK_DNS_UDP; i <= LINK_DNS_TCP; i++) {
        nft_rule(nft, "capture");
        match_port(nft, i == LINK_DNS_UDP ? &udp : &tcp, DESTINATION_PORT, YARD_DNS_PORT);
        nft_end_redirect(nft, attachment->ports[i]);
    }
    nft_rule(nft, "capture");
    match_tcp(nft, true);
    nft_match_not(nft, NFT_DESTINATION_TYPE, &local);
    nft_end_redirect(nft, attachment->ports[LINK_TCP]);

    nft_add_hook(nft, &(struct nft_hook){"output", NF_INET_LOCAL_OUT, BEFORE_OTHER_NAT,
                                         .accepts_by_default = true, .is_nat = true});
    accept_towards_vm(nft, attachment, "output");
    nft_rule(nft, "output");
    nft_end_verdict(nft, NFT_JUMP, "capture");
    nft_add_hook(nft, &(struct nft_hook){"prerouting", NF_INET_PRE_ROUTING, BEFORE_OTHER_NAT,
                                         .accepts_by_default = true, .is_nat = true});
    for (size_t i = 0; i < ARRAY_SIZE(vm_link_kinds); i++) {
        nft_rule(nft, "prerouting");
        nft_match(nft, LINK_KIND, vm_link_kinds[i]);
        match_no_uplink(nft, attachment, LINK);
        nft_end_verdict(nft, NFT_JUMP, "capture");
    }

    nft_add_hook(nft, &(struct nft_hook){"input", NF_INET_LOCAL_IN, .accepts_by_default = true});
    for (size_t i = 0; i < LINK_DROPS; i++) {
        nft_rule(nft, "input");
        match_port(nft, i == LINK_DNS_UDP ? &udp : &tcp, DESTINATION_PORT, attachment->ports[i]);
        nft_match_not(nft, DIRECTION, &reply);
        nft_match_masked(nft, STATUS, IPS_DST_NAT, 0);
        nft_end_reject(nft, NFT_REJECT_ICMP_UNREACH, ICMP_PORT_UNREACH);
    }
}

static void write_reject_chain(struct nft_batch *nft, uint8_t icmp_code)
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

/*
 * Connection tracking treats the first packet that it sees as the start of a connection. Without
 * this rule, an old outbound connection could pass as an inbound one.
 */
static void drop_untracked_tcp(struct nft_batch *nft, const char *chain)
{
    const uint32_t new = NF_CT_STATE_BIT(IP_CT_NEW);

    nft_rule(nft, chain);
    match_tcp(nft, false);
    nft_match_masked(nft, STATE, new, new);
    nft_end_verdict(nft, NF_DROP, NULL);
}

/* Accepts inbound connections that were established before connection tracking was loaded. */
static void accept_earlier_inbound(struct nft_batch *nft,
                                   const struct in_place_attachment *attachment, const char *chain,
                                   struct nft_field field)
{
    for (size_t i = 0; i < attachment->listening_port_count && !attachment->quarantined; i++) {
        const uint16_t port = htons(attachment->listening_ports[i]);
        nft_rule(nft, chain);
        match_tcp(nft, false);
        nft_match(nft, field, &port);
        nft_end_verdict(nft, NF_ACCEPT, NULL);
    }
}

static void write_output_chain(struct nft_batch *nft, const struct in_place_attachment *attachment)
{
    const uint32_t docker_resolver = htonl(IPV4(127, 0, 0, 11));

    nft_add_chain(nft, "output", NF_INET_LOCAL_OUT, 0);
    /* Docker's resolver also listens on a high port, and forwards from outside the namespace. */
    nft_rule(nft, "output");
    nft_match(nft, IP_DESTINATION, &docker_resolver);
    nft_end_verdict(nft, NFT_GOTO, "refuse");
    nft_rule(nft, "output");
    nft_match(nft, NFT_DESTINATION_TYPE, &local);
    nft_end_verdict(nft, NF_ACCEPT, NULL);
    nft_rule(nft, "output");
    nft_match(nft, DIRECTION, &reply);
    if (attachment->quarantined) { /* only the listeners' replies to a VM */
        match_no_uplink(nft, attachment, OUT_LINK);
        nft_match_masked(nft, STATUS, IPS_DST_NAT, IPS_DST_NAT);
    }
    nft_end_verdict(nft, NF_ACCEPT, NULL);
    accept_towards_vm(nft, attachment, "output");
    accept_earlier_inbound(nft, attachment, "output", SOURCE_PORT);
    nft_rule(nft, "output");
    nft_end_verdict(nft, NFT_GOTO, "refuse");
}

static void write_forward_chain(struct nft_batch *nft, const struct in_place_attachment *attachment)
{
    nft_add_chain(nft, "forward", NF_INET_FORWARD, 0);
    drop_untracked_tcp(nft, "forward");
    for (size_t i = 0; i < attachment->uplink_count && !attachment->quarantined; i++) {
        for (size_t kind = 0; kind < ARRAY_SIZE(vm_link_kinds); kind++) {
            nft_rule(nft, "forward");
            nft_match(nft, LINK, &attachment->uplinks[i]);
            nft_match(nft, OUT_LINK_KIND, vm_link_kinds[kind]);
            match_no_uplink(nft, attachment, OUT_LINK);
            nft_match_not(nft, DIRECTION, &reply);
            nft_end_verdict(nft, NF_ACCEPT, NULL);
        }
        nft_rule(nft, "forward");
        nft_match(nft, OUT_LINK, &attachment->uplinks[i]);
        nft_match(nft, DIRECTION, &reply);
        nft_end_verdict(nft, NF_ACCEPT, NULL);
    }
    nft_rule(nft, "forward");
    nft_end_verdict(nft, NFT_GOTO, "refuse");
}

static void write_ipv4_table(struct nft_batch *nft, const struct in_place_attachment *attachment)
{
    const int loopback = LOOPBACK_INDEX;

    write_reject_chain(nft, ICMP_PKT_FILTERED);
    write_output_chain(nft, attachment);
    write_forward_chain(nft, attachment);
    nft_add_hook(nft, &(struct nft_hook){"input", NF_INET_LOCAL_IN, .accepts_by_default = true});
    nft_rule(nft, "input");
    nft_match(nft, LINK, &loopback);
    nft_end_verdict(nft, NF_ACCEPT, NULL);
    accept_earlier_inbound(nft, attachment, "input", DESTINATION_PORT);
    drop_untracked_tcp(nft, "input");
    for (size_t i = 0; i < attachment->uplink_count && attachment->quarantined; i++) {
        nft_rule(nft, "input");
        nft_match(nft, LINK, &attachment->uplinks[i]);
        nft_end_verdict(nft, NF_DROP, NULL);
    }
}

static void write_ipv6_table(struct nft_batch *nft)
{
    static const uint8_t icmp = IPPROTO_ICMPV6;
    const int loopback = LOOPBACK_INDEX;

    write_reject_chain(nft, ICMP6_DST_UNREACH_ADMIN);
    nft_add_chain(nft, "forward", NF_INET_FORWARD, 0);
    nft_add_chain(nft, "output", NF_INET_LOCAL_OUT, 0);
    nft_rule(nft, "output");
    nft_match(nft, OUT_LINK, &loopback);
    nft_end_verdict(nft, NF_ACCEPT, NULL);
    nft_rule(nft, "output"); /* the kernel's own ICMPv6 is not worth a record */
    nft_match_not(nft, PROTOCOL, &icmp);
    nft_end_verdict(nft, NFT_GOTO, "refuse");
}

/* Packet sockets and tc bypass the IP stack, so this chain is the only one that they pass. */
static void write_frame_chain(struct nft_batch *nft)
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

void in_place_rules_write(struct nft_batch *nft, const struct in_place_attachment *attachment)
{
    const char *blocking_table = nft->table;

    nft->family = NFPROTO_IPV4;
    nft->table = CAPTURE_TABLE;
    write_capture_table(nft, attachment);
    nft->table = blocking_table;
    nft_replace_table(nft, false);
    write_ipv4_table(nft, attachment);
    nft->family = NFPROTO_IPV6;
    nft_replace_table(nft, false);
    write_ipv6_table(nft);
    nft->family = NFPROTO_NETDEV;
    nft_replace_table(nft, false);
    write_frame_chain(nft);
}

void in_place_rules_add_egress_hook(struct nft_batch *nft,
                                    const struct in_place_attachment *attachment,
                                    const struct link_info *link)
{
    bool leads_to_vm = strcmp(link->kind, "tun") == 0;
    char chain[32];

    for (size_t i = 0; i < attachment->uplink_count; i++)
        leads_to_vm &= link->index != attachment->uplinks[i];
    if (leads_to_vm || link->index == LOOPBACK_INDEX)
        return;
    TEXT_FORMAT(chain, "link-%d", link->index);
    nft_add_hook(nft, &(struct nft_hook){chain, NF_NETDEV_EGRESS, .device = link->name});
    nft_rule(nft, chain);
    nft_end_verdict(nft, NFT_JUMP, "frames");
}

void in_place_rules_remove(struct nft_batch *nft, bool all)
{
    for (size_t i = 0; all && i < ARRAY_SIZE(blocking_families); i++) {
        nft->family = blocking_families[i];
        nft_delete_table(nft, false);
    }
    nft->family = NFPROTO_IPV4;
    nft->table = CAPTURE_TABLE;
    nft_delete_table(nft, true);
}
