#include "dnsd/dhcp.h"

#include <net/ethernet.h>
#include <netinet/in.h>

#include "lib/base/cursor.h"
#include "lib/ipc/protocol/yard.h"

#define MAGIC 0x63825363

enum {
    CLIENT_PORT = 68,
    TIME_TO_LIVE = 64,
    IP_HEADER_SIZE = 20,
    UDP_HEADER_SIZE = 8,
    MESSAGE_SIZE = 300,          /* the minimum that old clients accept */
    UNUSED_SIZE = 10 + 64 + 128, /* the rest of chaddr, then sname and file */
    BOOT_REQUEST = 1,
    BOOT_REPLY = 2,
    HARDWARE_ETHERNET = 1,
};

enum dhcp_option {
    OPTION_PAD = 0,
    OPTION_MASK = 1,
    OPTION_ROUTER = 3,
    OPTION_RESOLVER = 6,
    OPTION_REQUESTED = 50,
    OPTION_LEASE_TIME = 51,
    OPTION_TYPE = 53,
    OPTION_SERVER = 54,
    OPTION_END = 255,
};

enum dhcp_message_type {
    DISCOVER = 1,
    OFFER = 2,
    REQUEST = 3,
    ACK = 5,
    NAK = 6,
};

struct dhcp_request {
    uint32_t id, requested_address;
    uint16_t flags;
    uint8_t type;
    struct slice mac;
};

static bool read_request(struct slice packet, struct dhcp_request *request)
{
    struct cursor cursor = cursor_over(packet);
    size_t header_size = 4 * (size_t)(cursor_u8(&cursor) & 0xf);

    cursor_bytes(&cursor, 8); /* up to the protocol */
    bool is_udp = cursor_u8(&cursor) == IPPROTO_UDP && header_size >= IP_HEADER_SIZE;
    cursor = cursor_over(slice_skip(packet, header_size + UDP_HEADER_SIZE));
    bool is_request = cursor_u8(&cursor) == BOOT_REQUEST;
    cursor_bytes(&cursor, 3); /* htype, hlen, hops */
    request->id = cursor_u32(&cursor);
    cursor_u16(&cursor); /* secs */
    request->flags = cursor_u16(&cursor);
    request->requested_address = cursor_u32(&cursor); /* ciaddr */
    cursor_bytes(&cursor, 12);                        /* yiaddr, siaddr, giaddr */
    request->mac = cursor_bytes(&cursor, ETHER_ADDR_LEN);
    cursor_bytes(&cursor, UNUSED_SIZE);
    if (!is_udp || !is_request || cursor_u32(&cursor) != MAGIC)
        return false;
    for (uint8_t option; cursor_more(&cursor) && (option = cursor_u8(&cursor)) != OPTION_END;) {
        struct cursor value = option == OPTION_PAD ? (struct cursor){0} : cursor_nested(&cursor, 1);
        if (option == OPTION_TYPE)
            request->type = cursor_u8(&value);
        else if (option == OPTION_REQUESTED)
            request->requested_address = cursor_u32(&value);
    }
    return request->type != 0;
}

static void add_zeros(struct buffer *out, size_t count)
{
    while (count-- > 0)
        buffer_add_integer(out, 0, 1);
}

static void add_option(struct buffer *out, enum dhcp_option option, uint32_t value, size_t width)
{
    buffer_add_integer(out, (uint64_t)option << 8 | width, 2);
    buffer_add_integer(out, value, width);
}

static void add_message(struct buffer *out, const struct dhcp_request *request,
                        enum dhcp_message_type type, const struct dhcp_lease *lease)
{
    const size_t start = buffer_size(out);
    bool on_link = (lease->address ^ lease->gateway) < lease->range_size;

    buffer_add_integer(out, BOOT_REPLY << 24 | HARDWARE_ETHERNET << 16 | ETHER_ADDR_LEN << 8, 4);
    buffer_add_integer(out, request->id, 4);
    buffer_add_integer(out, request->flags, 4);                   /* secs, flags */
    buffer_add_integer(out, type == NAK ? 0 : lease->address, 8); /* ciaddr, yiaddr */
    add_zeros(out, 8);                                            /* siaddr, giaddr */
    buffer_add(out, request->mac);
    add_zeros(out, UNUSED_SIZE);
    buffer_add_integer(out, MAGIC, 4);
    add_option(out, OPTION_TYPE, type, 1);
    add_option(out, OPTION_SERVER, lease->gateway, 4);
    if (type != NAK) {
        /*
         * The yard answers ARP for every address, so any other address in the guest's subnet works
         * as its router.
         */
        uint32_t first = lease->address & ~0xffU;
        add_option(out, OPTION_LEASE_TIME, UINT32_MAX, 4);
        add_option(out, OPTION_MASK, on_link ? ~(lease->range_size - 1) : ~0xffU, 4);
        add_option(out, OPTION_ROUTER,
                   on_link ? lease->gateway : first + 1 + (lease->address == first + 1), 4);
        add_option(out, OPTION_RESOLVER, lease->gateway, 4);
    }
    buffer_add_integer(out, OPTION_END, 1);
    add_zeros(out, MESSAGE_SIZE - MIN(buffer_size(out) - start, (size_t)MESSAGE_SIZE));
}

/* The reply is a broadcast, which on this bridge port reaches only the guest. */
static void add_headers(struct buffer *out, uint32_t source)
{
    static const uint8_t macs[] = {0xff, 0xff, 0xff, 0xff, 0xff, 0xff, YARD_GATEWAY_MAC};
    uint16_t words[] = {0x4500,
                        IP_HEADER_SIZE + UDP_HEADER_SIZE + MESSAGE_SIZE,
                        0,
                        0,
                        TIME_TO_LIVE << 8 | IPPROTO_UDP,
                        0,
                        (uint16_t)(source >> 16),
                        (uint16_t)source,
                        0xffff,
                        0xffff};
    uint32_t sum = 0;

    for (size_t i = 0; i < ARRAY_SIZE(words); i++)
        sum += words[i];
    while (sum >> 16)
        sum = (sum & 0xffff) + (sum >> 16);
    words[5] = (uint16_t)~sum;
    buffer_add(out, SLICE_OF_OBJECT(macs));
    buffer_add_integer(out, ETHERTYPE_IP, 2);
    for (size_t i = 0; i < ARRAY_SIZE(words); i++)
        buffer_add_integer(out, words[i], 2);
    buffer_add_integer(out, DHCP_SERVER_PORT << 16 | CLIENT_PORT, 4);
    buffer_add_integer(out, (UDP_HEADER_SIZE + MESSAGE_SIZE) << 16, 4);
}

bool dhcp_answer(struct slice packet, const struct dhcp_lease *lease, struct buffer *frame)
{
    struct dhcp_request request = {0};

    if (!read_request(packet, &request))
        return false;
    if (request.type != DISCOVER && request.type != REQUEST)
        return true;

    enum dhcp_message_type type = OFFER;
    if (request.type == REQUEST)
        type = request.requested_address == lease->address ? ACK : NAK;
    add_headers(frame, lease->gateway);
    add_message(frame, &request, type, lease);
    return true;
}
