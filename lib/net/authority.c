#include "lib/net/authority.h"

#include <errno.h>

#include "lib/base/buffer.h"
#include "lib/base/cursor.h"
#include "lib/base/text.h"

int authority_split(struct slice text, struct slice *host, struct slice *port)
{
    struct slice before = text, after = {0};

    if (slice_strip_prefix(&text, "[")) {
        if (!slice_cut(text, ']', &before, &after) || !slice_contains(before, ":"))
            return -EINVAL;
        if (after.size > 0 && (!slice_strip_prefix(&after, ":") || after.size == 0))
            return -EINVAL;
    } else if (slice_cut(text, ':', &before, &after)) {
        if (after.size == 0 && !slice_contains(before, ":"))
            return -EINVAL;
        if (slice_contains(after, ":")) {
            before = text;
            after = (struct slice){0};
        }
    }
    *host = before;
    *port = after;
    return 0;
}

int port_parse(struct slice text, uint16_t *port)
{
    uint64_t number;

    if (slice_to_number(text, 10, UINT16_MAX, &number) < 0 || number == 0)
        return -EINVAL;
    *port = (uint16_t)number;
    return 0;
}

int authority_parse(struct slice text, struct authority *authority)
{
    struct authority parsed = {0};
    struct slice host, port;

    if (authority_split(text, &host, &port) < 0 ||
        (port.size > 0 && port_parse(port, &parsed.port) < 0) ||
        (hostname_parse(host, &parsed.name) < 0 && address_parse(host, &parsed.address) < 0))
        return -EINVAL;
    *authority = parsed;
    return 0;
}

bool authority_same_host(const struct authority *a, const struct authority *b)
{
    return hostname_equal(&a->name, &b->name) &&
           (a->name.length > 0 || address_equal(&a->address, &b->address));
}

struct authority_text authority_format(const struct authority *authority, uint16_t default_port)
{
    struct authority_text out;
    struct buffer text = BUFFER_IN(out.text);

    if (authority->name.length > 0)
        buffer_add(&text, hostname_slice(&authority->name));
    else
        buffer_format(&text, address_is_ipv4(&authority->address) ? "%s" : "[%s]",
                      address_format(&authority->address).text);
    if (authority->port != 0 && authority->port != default_port) {
        buffer_add(&text, SLICE(":"));
        buffer_add_decimal(&text, authority->port);
    }
    INVARIANT(buffer_text(&text));
    return out;
}

int url_parse(struct slice text, struct url *url)
{
    struct url parsed = {.tls = slice_strip_prefix_nocase(&text, "https://")};
    size_t size = 0;

    if (!parsed.tls && !slice_strip_prefix_nocase(&text, "http://"))
        return -EINVAL;
    while (size < text.size && text.data[size] != '/' && text.data[size] != '?')
        size++;
    if (authority_parse(slice_head(text, size), &parsed.authority) < 0)
        return -EINVAL;
    if (parsed.authority.port == 0)
        parsed.authority.port = parsed.tls ? 443 : 80;
    parsed.path = slice_skip(text, size);
    *url = parsed;
    return 0;
}

int url_decode(struct slice text, char *out, size_t size)
{
    struct cursor cursor = cursor_over(text);
    size_t used = 0;

    while (cursor_more(&cursor)) {
        uint8_t byte = cursor_u8(&cursor);
        if (byte == '%' && text_from_hex(cursor_bytes(&cursor, 2), &byte, 1) < 0)
            return -EINVAL;
        if (byte == 0)
            return -EINVAL;
        if (used + 1 >= size)
            return -ENAMETOOLONG;
        out[used++] = (char)byte;
    }
    out[used] = '\0';
    return 0;
}

void url_encode(struct buffer *out, struct slice text, const char *kept)
{
    for (; text.size > 0; text = slice_skip(text, 1)) {
        struct slice character = slice_head(text, 1);
        if (slice_is_alphanumeric_or(character, "-._~") ||
            slice_is_alphanumeric_or(character, kept))
            buffer_add(out, character);
        else
            buffer_format(out, "%%%02X", (uint8_t)character.data[0]);
    }
}
