#include "dnsd/packet.h"

#include <net/ethernet.h>
#include <netinet/in.h>

#include "lib/base/cursor.h"
#include "lib/base/text.h"
#include "lib/ipc/protocol/yard.h"

enum {
    IP_HEADER_MIN = 20,
    IP_FRAGMENT_OFFSET_MASK = 0x1fff,
    ETHERTYPE_OUTER_VLAN = 0x88a8,
};

/* Returns the source address. */
static uint32_t read_ip(struct slice payload, struct refused_packet *packet)
{
    struct cursor cursor = cursor_over(payload);
    size_t header_size = 4 * (size_t)(cursor_u8(&cursor) & 0xf);

    cursor_bytes(&cursor, 5); /* type of service, length, identification */
    bool first_fragment = (cursor_u16(&cursor) & IP_FRAGMENT_OFFSET_MASK) == 0;
    cursor_u8(&cursor); /* time to live */
    uint8_t protocol = cursor_u8(&cursor);
    cursor_u16(&cursor); /* checksum */
    uint32_t source = cursor_u32(&cursor);
    packet->address = cursor_u32(&cursor);

    const bool has_ports = protocol == IPPROTO_TCP || protocol == IPPROTO_UDP;
    if (has_ports && first_fragment && header_size >= IP_HEADER_MIN) {
        cursor_bytes(&cursor, header_size - IP_HEADER_MIN + 2); /* options, source port */
        packet->port = cursor_u16(&cursor);
    }
    if (has_ports)
        TEXT_FORMAT(packet->protocol, "%s", protocol == IPPROTO_TCP ? "tcp" : "udp");
    else if (protocol == IPPROTO_ICMP)
        TEXT_FORMAT(packet->protocol, "icmp");
    else
        TEXT_FORMAT(packet->protocol, "ip-%u", protocol);
    return source;
}

static uint32_t read_arp(struct slice payload, struct refused_packet *packet)
{
    struct cursor cursor = cursor_over(payload);

    cursor_bytes(&cursor, 8 + ETHER_ADDR_LEN);
    uint32_t source = cursor_u32(&cursor);
    cursor_bytes(&cursor, ETHER_ADDR_LEN);
    packet->address = cursor_u32(&cursor);
    TEXT_FORMAT(packet->protocol, "arp");
    return source;
}

void packet_classify_ip(struct slice payload, struct refused_packet *packet)
{
    *packet = (struct refused_packet){.reason = REASON_PROTOCOL_NOT_ALLOWED};
    read_ip(payload, packet);
}

void packet_classify_frame(struct slice frame, bool tagged, struct slice payload,
                           struct refused_packet *packet)
{
    static const uint8_t gateway[] = {YARD_GATEWAY_MAC},
                         broadcast[] = {0xff, 0xff, 0xff, 0xff, 0xff, 0xff};
    struct cursor cursor = cursor_over(frame);
    struct slice destination = cursor_bytes(&cursor, ETHER_ADDR_LEN);
    bool to_gateway = slice_equal(destination, SLICE_OF_OBJECT(gateway));

    cursor_bytes(&cursor, ETHER_ADDR_LEN);
    uint16_t type = cursor_u16(&cursor);
    *packet = (struct refused_packet){.reason = REASON_BAD_FRAME};
    if (tagged || type == ETHERTYPE_VLAN || type == ETHERTYPE_OUTER_VLAN) {
        TEXT_FORMAT(packet->protocol, "vlan");
    } else if (type == ETHERTYPE_IP || type == ETHERTYPE_ARP) {
        uint32_t source =
            type == ETHERTYPE_IP ? read_ip(payload, packet) : read_arp(payload, packet);
        /* The destination is valid, so the firewall can only have refused the source. */
        if (to_gateway ||
            (type == ETHERTYPE_ARP && slice_equal(destination, SLICE_OF_OBJECT(broadcast)))) {
            packet->reason = REASON_SPOOFED_SOURCE;
            packet->claimed_source = source;
        }
    } else if (type == ETHERTYPE_IPV6 || type <= ETHERMTU) {
        TEXT_FORMAT(packet->protocol, "%s", type == ETHERTYPE_IPV6 ? "ipv6" : "llc");
    } else {
        TEXT_FORMAT(packet->protocol, "ether-%04x", type);
    }
}
