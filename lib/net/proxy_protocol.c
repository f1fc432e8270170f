#include "lib/net/proxy_protocol.h"

#include <errno.h>

#include "lib/base/cursor.h"

#define TEXT_SIGNATURE SLICE("PROXY ")
#define BINARY_SIGNATURE SLICE("\r\n\r\n\0\r\nQUIT\n")

enum {
    TEXT_HEADER_MAX = 107,
    BINARY_FIXED_SIZE = 16,
    /* The version is in the high four bits. */
    COMMAND_LOCAL = 0x20,
    COMMAND_PROXY = 0x21,
    /* The address family is in the high four bits, and the transport in the low four. */
    TCP_OVER_IPV4 = 0x11,
    TCP_OVER_IPV6 = 0x21,
    FAMILY_MAX = 3,
    TRANSPORT_MAX = 2,
    PORTS_SIZE = 4,
};

static bool may_start_with(struct slice input, struct slice signature)
{
    return slice_equal(slice_head(input, signature.size), slice_head(signature, input.size));
}

static bool take_address(struct slice *fields, bool is_ipv6, struct address *address)
{
    struct slice field;

    return slice_cut(*fields, ' ', &field, fields) && slice_contains(field, ":") == is_ipv6 &&
           address_parse(field, address) == 0;
}

static bool is_port(struct slice field)
{
    return slice_to_number(field, 10, UINT16_MAX, &(uint64_t){0}) == 0;
}

/* PROXY TCP4 192.0.2.1 192.0.2.2 40000 3128 */
static int read_text(struct slice *input, struct proxy_header *header)
{
    struct slice line, source_port, destination_port;
    struct address destination;

    if (!slice_cut(slice_head(*input, TEXT_HEADER_MAX), '\n', &line, NULL))
        return input->size < TEXT_HEADER_MAX ? -EAGAIN : -EBADMSG;
    *input = slice_skip(*input, line.size + 1);
    if (!slice_strip_suffix(&line, "\r"))
        return -EBADMSG;
    if (slice_is(line, "PROXY UNKNOWN") || slice_starts_with(line, "PROXY UNKNOWN "))
        return 0;

    const bool is_ipv6 = slice_strip_prefix(&line, "PROXY TCP6 ");
    header->has_source = (is_ipv6 || slice_strip_prefix(&line, "PROXY TCP4 ")) &&
                         take_address(&line, is_ipv6, &header->source) &&
                         take_address(&line, is_ipv6, &destination) &&
                         slice_cut(line, ' ', &source_port, &destination_port) &&
                         is_port(source_port) && is_port(destination_port);
    return header->has_source ? 0 : -EBADMSG;
}

static int read_binary(struct slice *input, struct proxy_header *header)
{
    struct cursor cursor = cursor_over(*input);

    cursor_bytes(&cursor, BINARY_SIGNATURE.size);

    const uint8_t command = cursor_u8(&cursor), protocol = cursor_u8(&cursor);
    const uint16_t size = cursor_u16(&cursor);
    if (cursor.failed)
        return -EAGAIN;
    if ((command != COMMAND_LOCAL && command != COMMAND_PROXY) ||
        size > PROXY_HEADER_MAX - BINARY_FIXED_SIZE)
        return -EBADMSG;

    struct cursor addresses = cursor_over(cursor_bytes(&cursor, size));
    if (cursor.failed)
        return -EAGAIN;
    *input = cursor.rest;
    if (command == COMMAND_LOCAL)
        return 0;

    if (protocol == TCP_OVER_IPV4) {
        header->source = address_from_ipv4(cursor_u32(&addresses));
        cursor_bytes(&addresses, sizeof(uint32_t) + PORTS_SIZE);
    } else if (protocol == TCP_OVER_IPV6) {
        slice_copy(cursor_bytes(&addresses, sizeof(header->source)), &header->source,
                   sizeof(header->source));
        cursor_bytes(&addresses, sizeof(header->source) + PORTS_SIZE);
    } else {
        return protocol >> 4 <= FAMILY_MAX && (protocol & 0xf) <= TRANSPORT_MAX ? 0 : -EBADMSG;
    }
    header->has_source = true;
    return addresses.failed ? -EBADMSG : 0;
}

int proxy_header_read(struct slice *input, struct proxy_header *header)
{
    struct proxy_header parsed = {0};
    struct slice rest = *input;
    int status = -EBADMSG;

    if (may_start_with(rest, TEXT_SIGNATURE))
        status = read_text(&rest, &parsed);
    else if (may_start_with(rest, BINARY_SIGNATURE))
        status = read_binary(&rest, &parsed);
    if (status < 0)
        return status;
    *input = rest;
    *header = parsed;
    return 0;
}
