/*
 * The bridge table checks a frame's port, MAC and source address, and sets the sandbox's mark on
 * the frame. The IP table identifies a sandbox by that mark alone, so if either table is missing,
 * nothing reaches a listener.
 *
 * A listener has its sandbox's mark too, and its connections inherit the mark. The output chain
 * sends a packet only to the address that belongs to the packet's mark. So a closed socket's
 * retransmissions cannot reach the next sandbox that gets the same address.
 *
 * `nft list ruleset`, run in the yard, prints all of this.
 */
#include "netsetup/yard/ruleset.h"

#include <linux/netfilter_bridge.h>
#include <netinet/ip_icmp.h>

#include "netsetup/kernel/nft_fields.h"

enum {
    PRIORITY_FIRST = -300,
    PRIORITY_MANGLE = -150, /* after fragments have been reassembled */
};

struct guest_set_key {
    int32_t link;
    struct mac_address mac;
    uint8_t padding[2];
    uint32_t address;
};

struct owner_set_key {
    uint32_t mark, address;
};

static const struct nft_set guests = {
    .name = "guests",
    .key_type = NFT_TYPE_PAIR(NFT_TYPE_PAIR(NFT_TYPE_LINK, NFT_TYPE_MAC), NFT_TYPE_IPV4),
    .key_size = sizeof(struct guest_set_key),
    .value_type = NFT_TYPE_MARK,
};
static const struct nft_set owners = {
    .name = "owners",
    .key_type = NFT_TYPE_PAIR(NFT_TYPE_MARK, NFT_TYPE_IPV4),
    .key_size = sizeof(struct owner_set_key),
};
static const struct nft_set ports = {"ports", NFT_TYPE_LINK, 4, .value_type = NFT_TYPE_MARK};
static const struct nft_set listeners = {"listeners", NFT_TYPE_MARK, 4,
                                         .value_type = NFT_TYPE_IPV4};
static const struct nft_set log_rates = {"log_rates", NFT_TYPE_MARK, 4, .is_meter = true};

static const struct mac_address gateway_mac = {{YARD_GATEWAY_MAC}};
static const struct mac_address broadcast_mac = {{0xff, 0xff, 0xff, 0xff, 0xff, 0xff}};
static const uint8_t ipv4[] = {0x08, 0x00}, arp[] = {0x08, 0x06};
static const uint8_t tcp = IPPROTO_TCP, udp = IPPROTO_UDP, icmp = IPPROTO_ICMP;

/* Sends the packet by nflog to the sandbox's dnsd, which records it. The rate is limited. */
static void write_record_chain(struct nft_batch *nft, uint32_t workers)
{
    nft_add_set(nft, &log_rates);
    nft_add_chain(nft, "record", NFT_NO_HOOK, 0);
    for (uint32_t shard = 0; shard < workers; shard++) {
        nft_rule(nft, "record");
        nft_match_masked(nft, MARK, ~0U << MARK_SHARD_SHIFT, shard << MARK_SHARD_SHIFT);
        nft_match_rate(nft, &log_rates, LOGS_PER_SECOND, LOG_BURST);
        nft_log(nft, (uint16_t)(YARD_LOG_GROUP + shard));
        nft_end(nft);
    }
}

static void write_bridge_refusal(struct nft_batch *nft, const char *chain)
{
    nft_rule(nft, chain);
    nft_set_mark_from(nft, &ports, NFT_KEY(LINK));
    nft_end_verdict(nft, NFT_JUMP, "record");
}

static void write_bridge_table(struct nft_batch *nft, uint32_t workers)
{
    static const uint8_t ethernet_to_ipv4[] = {0, 1, 0x08, 0x00, 6, 4};
    const struct mac_address *destinations[] = {&gateway_mac, &broadcast_mac};

    nft->family = NFPROTO_BRIDGE;
    nft_add_table(nft);
    nft_add_set(nft, &guests);
    nft_add_set(nft, &ports);
    write_record_chain(nft, workers);

    nft_add_chain(nft, "prerouting", NF_BR_PRE_ROUTING, PRIORITY_FIRST);
    nft_rule(nft, "prerouting");
    nft_match(nft, ETHER_TYPE, ipv4);
    nft_match(nft, ETHER_DESTINATION, &gateway_mac);
    nft_set_mark_from(nft, &guests, NFT_KEY(LINK, ETHER_SOURCE, IP_SOURCE));
    nft_end_verdict(nft, NF_ACCEPT, NULL);
    /*
     * The yard answers ARP for any address, because a guest may be configured with any router. It
     * must not answer for the guest's own address.
     */
    nft_rule(nft, "prerouting");
    nft_match(nft, ETHER_TYPE, arp);
    nft_match_set(nft, &guests, NFT_KEY(LINK, ETHER_SOURCE, ARP_TARGET_ADDRESS));
    nft_end_verdict(nft, NF_DROP, NULL);
    for (size_t i = 0; i < ARRAY_SIZE(destinations); i++) {
        nft_rule(nft, "prerouting");
        nft_match(nft, ETHER_TYPE, arp);
        nft_match(nft, ETHER_DESTINATION, destinations[i]);
        nft_match(nft, ARP_FORMAT, ethernet_to_ipv4);
        nft_set_mark_from(nft, &guests, NFT_KEY(LINK, ETHER_SOURCE, ARP_SENDER_ADDRESS));
        nft_set_mark_from(nft, &guests, NFT_KEY(LINK, ARP_SENDER_MAC, ARP_SENDER_ADDRESS));
        nft_end_verdict(nft, NF_ACCEPT, NULL);
    }
    write_bridge_refusal(nft, "prerouting");

    /* Frames for link-local multicast addresses, such as STP's, skip prerouting and arrive here. */
    nft_add_chain(nft, "input", NF_BR_LOCAL_IN, PRIORITY_FIRST);
    for (size_t i = 0; i < ARRAY_SIZE(destinations); i++) {
        nft_rule(nft, "input");
        nft_match(nft, ETHER_DESTINATION, destinations[i]);
        nft_end_verdict(nft, NF_ACCEPT, NULL);
    }
    write_bridge_refusal(nft, "input");
    nft_add_chain(nft, "forward", NF_BR_FORWARD, PRIORITY_FIRST);
}

static void write_capture_rules(struct nft_batch *nft)
{
    const uint16_t dns_port = htons(YARD_DNS_PORT);
    const uint8_t *protocols[] = {&tcp, &udp};

    for (size_t i = 0; i < ARRAY_SIZE(protocols); i++) {
        nft_rule(nft, "prerouting");
        nft_match(nft, PROTOCOL, protocols[i]);
        nft_match(nft, DESTINATION_PORT, &dns_port);
        nft_tproxy(nft, &listeners, YARD_DNS_PORT);
        nft_end_verdict(nft, NF_ACCEPT, NULL);
    }
    nft_rule(nft, "prerouting");
    nft_match(nft, PROTOCOL, &tcp);
    nft_tproxy(nft, &listeners, YARD_PROXY_PORT);
    nft_end_verdict(nft, NF_ACCEPT, NULL);
    nft_rule(nft, "prerouting"); /* only the ports that the policy names have a socket */
    nft_match(nft, PROTOCOL, &udp);
    nft_tproxy(nft, &listeners, 0);
    nft_end_verdict(nft, NF_ACCEPT, NULL);
}

static void write_ip_table(struct nft_batch *nft, uint32_t workers)
{
    static const uint8_t unreachable = ICMP_DEST_UNREACH;

    nft->family = NFPROTO_IPV4;
    nft_add_table(nft);
    nft_add_set(nft, &listeners);
    nft_add_set(nft, &owners);
    write_record_chain(nft, workers);

    nft_add_chain(nft, "prerouting", NF_INET_PRE_ROUTING, PRIORITY_MANGLE);
    write_capture_rules(nft);
    nft_rule(nft, "prerouting"); /* reached only while the gateway is down */
    nft_match(nft, PROTOCOL, &tcp);
    nft_end_reject(nft, NFT_REJECT_TCP_RST, 0);
    /* a guest's kernel sends this for a DNS reply that came too late */
    nft_rule(nft, "prerouting");
    nft_match(nft, PROTOCOL, &icmp);
    nft_match(nft, ICMP_TYPE, &unreachable);
    nft_end_verdict(nft, NF_DROP, NULL);
    nft_rule(nft, "prerouting");
    nft_end_verdict(nft, NFT_JUMP, "record");
    nft_rule(nft, "prerouting");
    nft_end_reject(nft, NFT_REJECT_ICMP_UNREACH, ICMP_PKT_FILTERED);

    nft_add_chain(nft, "forward", NF_INET_FORWARD, PRIORITY_FIRST);
    nft_add_chain(nft, "output", NF_INET_LOCAL_OUT, 0);
    nft_rule(nft, "output");
    nft_match_set(nft, &owners, NFT_KEY(MARK, IP_DESTINATION));
    nft_end_verdict(nft, NF_ACCEPT, NULL);
}

void ruleset_write(struct nft_batch *nft, uint32_t workers)
{
    nft_flush_ruleset(nft);
    write_bridge_table(nft, workers);
    write_ip_table(nft, workers);
}

/*
 * The guest behind an external tap has its own MAC, which another guest may share. A netdev table
 * on the link replaces that MAC with the port's, so the bridge never sees the original. A frame
 * from any other MAC stays unchanged, and the bridge table refuses it.
 */
static void write_translation(struct nft_batch *nft, const struct yard_port *port)
{
    static const struct nft_set own = {"own", NFT_TYPE_MAC, sizeof(struct mac_address),
                                       .has_one_element = true};
    static const struct nft_set replies = {"replies", NFT_TYPE_LINK, 4, NFT_TYPE_MAC,
                                           .has_one_element = true};
    const struct mac_address inner = port_guest_mac(port);

    nft_add_table(nft);
    nft_add_set(nft, &own);
    nft_add_set(nft, &replies);
    if (memcmp(&port->external_mac, &(struct mac_address){{0}}, sizeof(struct mac_address)) != 0)
        nft_change_element(nft, &own, true, SLICE_OF_OBJECT(port->external_mac), 0);
    nft_add_hook(nft, &(struct nft_hook){"in", NF_NETDEV_INGRESS, .accepts_by_default = true,
                                         .device = nft->table});
    nft_add_hook(nft, &(struct nft_hook){"out", NF_NETDEV_EGRESS, .accepts_by_default = true,
                                         .device = nft->table});
    nft_rule(nft, "in");
    nft_match_not(nft, ETHER_SOURCE, &inner);
    nft_learn(nft, &own, NFT_KEY(ETHER_SOURCE));
    nft_learn(nft, &replies, NFT_KEY(LINK, ETHER_SOURCE));
    nft_write(nft, ETHER_SOURCE, &inner);
    nft_match(nft, ETHER_TYPE, arp);
    nft_match_set(nft, &own, NFT_KEY(ARP_SENDER_MAC));
    nft_write(nft, ARP_SENDER_MAC, &inner);
    nft_end(nft);
    nft_rule(nft, "out");
    nft_write_from(nft, ETHER_DESTINATION, &replies, OUT_LINK);
    nft_match(nft, ETHER_TYPE, arp);
    nft_write_from(nft, ARP_TARGET_MAC, &replies, OUT_LINK);
    nft_end(nft);
}

static void change_translation(struct nft_batch *nft, const struct yard_port *port, bool admit)
{
    const struct interface_name name = port_link_name(port);
    const char *shared_table = nft->table;

    nft->family = NFPROTO_NETDEV;
    nft->table = name.text;
    if (admit)
        write_translation(nft, port);
    else
        nft_delete_table(nft);
    nft->table = shared_table;
}

void ruleset_change_port(struct nft_batch *nft, const struct yard_port *port, bool admit)
{
    const struct guest_set_key guest = {
        port_index(port), port_guest_mac(port), {0}, htonl(port->address)};
    const struct owner_set_key owner = {port->mark, guest.address};

    if (port->is_external_tap)
        change_translation(nft, port, admit);
    nft->family = NFPROTO_BRIDGE;
    nft_change_element(nft, &guests, admit, SLICE_OF_OBJECT(guest), port->mark);
    nft_change_element(nft, &ports, admit, SLICE_OF_OBJECT(guest.link), port->mark);
    nft->family = NFPROTO_IPV4;
    nft_change_element(nft, &listeners, admit, SLICE_OF_OBJECT(port->mark),
                       htonl(port->listener_address));
    nft_change_element(nft, &owners, admit, SLICE_OF_OBJECT(owner), 0);
}
