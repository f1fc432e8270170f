#include "lib/net/socks.h"

#include <errno.h>

#include "lib/base/cursor.h"

enum {
    VERSION = 5,
    PASSWORD_VERSION = 1,
    METHOD_NONE = 0,
    METHOD_PASSWORD = 2,
    COMMAND_CONNECT = 1,
    TYPE_IPV4 = 1,
    TYPE_NAME = 3,
    TYPE_IPV6 = 4,
};

static int consume_message(struct slice *input, const struct cursor *cursor, uint8_t version)
{
    if (input->size > 0 && (uint8_t)input->data[0] != version)
        return -EBADMSG;
    if (cursor->failed)
        return -EAGAIN;
    *input = cursor->rest;
    return 0;
}

int socks_read_methods(struct slice *input, bool *no_password, bool *password)
{
    struct cursor cursor = cursor_over(*input);

    cursor_u8(&cursor);
    *no_password = *password = false;
    for (struct cursor methods = cursor_nested(&cursor, 1); cursor_more(&methods);) {
        uint8_t method = cursor_u8(&methods);
        *no_password |= method == METHOD_NONE;
        *password |= method == METHOD_PASSWORD;
    }
    return consume_message(input, &cursor, VERSION);
}

int socks_read_password(struct slice *input, struct slice *user, struct slice *password)
{
    struct cursor cursor = cursor_over(*input);

    cursor_u8(&cursor);
    *user = cursor_prefixed(&cursor, 1);
    *password = cursor_prefixed(&cursor, 1);
    return consume_message(input, &cursor, PASSWORD_VERSION);
}

int socks_read_request(struct slice *input, struct authority *target)
{
    struct cursor cursor = cursor_over(*input);
    uint8_t command = (uint8_t)cursor_u16(&cursor), type = (uint8_t)cursor_u16(&cursor);
    struct authority parsed = {0};
    struct slice host = {0};

    if (type == TYPE_IPV4)
        parsed.address = address_from_ipv4(cursor_u32(&cursor));
    else if (type == TYPE_IPV6)
        slice_copy(cursor_bytes(&cursor, sizeof(parsed.address)), &parsed.address,
                   sizeof(parsed.address));
    else if (type == TYPE_NAME)
        host = cursor_prefixed(&cursor, 1);
    else if (!cursor.failed)
        return -EBADMSG;
    parsed.port = cursor_u16(&cursor);

    int status = consume_message(input, &cursor, VERSION);
    if (status < 0)
        return status;
    if (command != COMMAND_CONNECT)
        return -ENOTSUP;
    if (parsed.port == 0 || (type == TYPE_NAME && address_parse(host, &parsed.address) < 0 &&
                             hostname_parse(host, &parsed.name) < 0))
        return -EINVAL;
    *target = parsed;
    return 0;
}
