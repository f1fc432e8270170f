#include "dnsd/drops.h"

#include <arpa/inet.h>
#include <libmnl/libmnl.h>
#include <linux/netfilter.h>
#include <linux/netfilter/nfnetlink.h>
#include <linux/netfilter/nfnetlink_log.h>

#include "dnsd/packet.h"
#include "lib/base/cursor.h"
#include "lib/base/text.h"

static void record_drop(struct dnsd *dnsd, const struct member *member,
                        const struct refused_packet *packet)
{
    const struct address address = address_from_ipv4(packet->address);
    struct record record;
    char detail[64];

    record_begin(&record, RECORD_DROP, &member->identity);
    record_add_verdict(&record, VERDICT_DENY, packet->reason);
    record_add_text(&record, FIELD_PROTOCOL, packet->protocol);
    if (packet->address != 0)
        record_add_address(&record, &address);
    if (packet->port != 0)
        record_add_number(&record, FIELD_PORT, packet->port);
    if (packet->reason == REASON_SPOOFED_SOURCE) {
        TEXT_FORMAT(detail, "from %s", ipv4_format(packet->claimed_source).text);
        record_add_text(&record, FIELD_DETAIL, detail);
    }
    recorder_fold(&dnsd->worker.recorder, &record);
}

static int on_packet(const struct nlmsghdr *message, void *owner)
{
    struct dnsd *dnsd = owner;
    const struct nfgenmsg *header = mnl_nlmsg_get_payload(message);
    struct slice values[NFULA_MAX + 1] = {0};
    const struct nlattr *attribute;
    struct refused_packet packet;

    mnl_attr_for_each(attribute, message, sizeof(*header))
        if (mnl_attr_get_type(attribute) < ARRAY_SIZE(values))
            values[mnl_attr_get_type(attribute)] = (struct slice){
                mnl_attr_get_payload(attribute), mnl_attr_get_payload_len(attribute)};

    struct cursor mark = cursor_over(values[NFULA_MARK]);
    const struct member *member = roster_find_mark(&dnsd->roster, cursor_u32(&mark));
    if (!member)
        return MNL_CB_OK;
    if (header->nfgen_family == NFPROTO_BRIDGE)
        packet_explain_frame(values[NFULA_HWHEADER], values[NFULA_VLAN].data != NULL,
                             values[NFULA_PAYLOAD], &packet);
    else
        packet_explain_ip(values[NFULA_PAYLOAD], &packet);
    record_drop(dnsd, member, &packet);
    return MNL_CB_OK;
}

static void on_readable(void *owner, unsigned ready)
{
    struct dnsd *dnsd = owner;
    _Alignas(struct nlmsghdr) char storage[16 * KIB];
    ssize_t size = recv(dnsd->refused_packets.fd, storage, sizeof(storage), MSG_DONTWAIT);

    (void)ready;
    if (size > 0)
        mnl_cb_run(storage, (size_t)size, 0, 0, on_packet, dnsd);
}

void drops_open(struct dnsd *dnsd, int socket)
{
    watch_init(&dnsd->refused_packets, dnsd->worker.loop, socket, on_readable, dnsd);
}

void drops_start(struct dnsd *dnsd)
{
    watch_want(&dnsd->refused_packets, WATCH_READ);
}
