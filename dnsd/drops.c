#include "dnsd/drops.h"

#include <arpa/inet.h>
#include <libmnl/libmnl.h>
#include <linux/if_ether.h>
#include <linux/if_packet.h>
#include <linux/netfilter.h>
#include <linux/netfilter/nfnetlink.h>
#include <linux/netfilter/nfnetlink_log.h>

#include "dnsd/dhcp.h"
#include "dnsd/packet.h"
#include "lib/base/cursor.h"
#include "lib/base/text.h"
#include "lib/ipc/protocol/yard.h"

static void record_drop(struct dns_guest *guest, const struct refused_packet *packet)
{
    const struct sandbox_entry *entry = &guest->entry;
    struct hostname name;
    const struct address address = address_from_ipv4(packet->address);
    struct record record;
    char detail[64];

    record_begin(&record, RECORD_DROP, &entry->identity);
    record_add_verdict(&record, VERDICT_DENY, packet->reason);
    record_add_text(&record, FIELD_PROTOCOL, packet->protocol);
    if (packet->address != 0)
        record_add_address(&record, &address);
    if (packet->reason == REASON_PROTOCOL_NOT_ALLOWED &&
        address_map_find(&guest->address_map, packet->address, &name) >= 0)
        record_add_slice(&record, FIELD_HOST, hostname_slice(&name));
    if (packet->port != 0)
        record_add_number(&record, FIELD_PORT, packet->port);
    if (packet->reason == REASON_SPOOFED_SOURCE) {
        TEXT_FORMAT(detail, "from %s", ipv4_format(packet->claimed_source).text);
        record_add_text(&record, FIELD_DETAIL, detail);
    }
    recorder_coalesce(&guest->dnsd->worker.recorder, &record);
}

/* The firewall refuses DHCP, so a request arrives by nflog. The reply goes only to its own port. */
static bool answer_dhcp(const struct dns_guest *guest, struct slice packet)
{
    const struct config *config = &guest->dnsd->worker.settings->config;
    const struct dhcp_lease lease = {guest->entry.attachment.address,
                                     config_gateway_address(config), config->guests.size};
    const struct sockaddr_ll port = {.sll_family = AF_PACKET,
                                     .sll_protocol = htons(ETH_P_IP),
                                     .sll_ifindex = yard_link_index(guest->entry.handle)};
    char storage[DHCP_FRAME_MAX];
    struct buffer frame = BUFFER_IN(storage);

    if (!link_is_in_yard(guest->entry.attachment.kind) || !dhcp_answer(packet, &lease, &frame))
        return false;
    if (buffer_size(&frame) > 0)
        sendto(guest->dnsd->packet_socket, storage, buffer_size(&frame), MSG_DONTWAIT,
               (const struct sockaddr *)&port, sizeof(port));
    return true;
}

/*
 * In the yard, a packet's mark identifies its sandbox. An in-place attachment has its own socket.
 */
struct nflog_source {
    struct dnsd *dnsd;
    struct dns_guest *guest;
};

static int on_packet(const struct nlmsghdr *message, void *owner)
{
    const struct nflog_source *source = owner;
    const struct nfgenmsg *header = mnl_nlmsg_get_payload(message);
    struct slice values[NFULA_MAX + 1] = {0};
    const struct nlattr *attribute;
    struct refused_packet packet;

    mnl_attr_for_each(attribute, message, sizeof(*header))
        if (mnl_attr_get_type(attribute) < ARRAY_SIZE(values))
            values[mnl_attr_get_type(attribute)] = (struct slice){
                mnl_attr_get_payload(attribute), mnl_attr_get_payload_len(attribute)};

    struct cursor mark = cursor_over(values[NFULA_MARK]);
    struct sandbox_entry *entry =
        source->guest ? &source->guest->entry
                      : sandbox_table_find_mark(&source->dnsd->sandbox_table, cursor_u32(&mark));
    if (!entry)
        return MNL_CB_OK;

    struct cursor frame_type = cursor_over(values[NFULA_PACKET_HDR]);
    struct dns_guest *guest = CONTAINER_OF(entry, struct dns_guest, entry);
    if (header->nfgen_family == NFPROTO_BRIDGE)
        packet_classify_frame(values[NFULA_HWHEADER], values[NFULA_VLAN].data != NULL,
                              values[NFULA_PAYLOAD], &packet);
    else if (header->nfgen_family == NFPROTO_IPV4)
        packet_classify_ip(values[NFULA_PAYLOAD], &packet);
    else if (cursor_u16(&frame_type) == ETH_P_IPV6)
        packet = (struct refused_packet){REASON_PROTOCOL_NOT_ALLOWED, .protocol = "ipv6"};
    else
        packet = (struct refused_packet){REASON_BAD_FRAME, .protocol = "frame"};
    if (packet.port != DHCP_SERVER_PORT || !answer_dhcp(guest, values[NFULA_PAYLOAD]))
        record_drop(guest, &packet);
    return MNL_CB_OK;
}

static void read_packets(int socket, struct nflog_source source)
{
    _Alignas(struct nlmsghdr) char storage[16 * KIB];
    ssize_t size = recv(socket, storage, sizeof(storage), MSG_DONTWAIT);

    if (size > 0)
        mnl_cb_run(storage, (size_t)size, 0, 0, on_packet, &source);
}

static void on_readable(void *owner, unsigned ready)
{
    struct dnsd *dnsd = owner;

    (void)ready;
    read_packets(dnsd->nflog.fd, (struct nflog_source){dnsd, NULL});
}

static void on_readable_in_place(void *owner, unsigned ready)
{
    struct dns_guest *guest = owner;

    (void)ready;
    read_packets(guest->nflog.fd, (struct nflog_source){guest->dnsd, guest});
}

void drops_open_in_place(struct dns_guest *guest, int socket)
{
    watch_init(&guest->nflog, guest->dnsd->worker.loop, socket, on_readable_in_place, guest);
    watch_want(&guest->nflog, WATCH_READ);
}

void drops_open(struct dnsd *dnsd, int socket)
{
    watch_init(&dnsd->nflog, dnsd->worker.loop, socket, on_readable, dnsd);
}
