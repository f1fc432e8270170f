/*
 * Parses a SOCKS5 client's messages (RFC 1928, and RFC 1929 for passwords), and defines the
 * replies. No I/O. Each parser consumes one message from `input`. It fails with -EAGAIN if the
 * message is incomplete, and with -EBADMSG if it is malformed.
 */
#pragma once

#include "lib/net/authority.h"

#define SOCKS_USE_NO_PASSWORD SLICE("\x05\x00")
#define SOCKS_USE_PASSWORD SLICE("\x05\x02")
#define SOCKS_NO_METHOD SLICE("\x05\xff")
#define SOCKS_PASSWORD_GOOD SLICE("\x01\x00")
#define SOCKS_PASSWORD_BAD SLICE("\x01\x01")

enum socks_code {
    SOCKS_SUCCEEDED = 0,
    SOCKS_FAILED = 1,
    SOCKS_NOT_ALLOWED = 2,
    SOCKS_HOST_UNREACHABLE = 4,
    SOCKS_REFUSED = 5,
    SOCKS_COMMAND_UNSUPPORTED = 7,
};

struct socks_reply {
    char bytes[10];
};

static inline struct socks_reply socks_reply_for(enum socks_code code)
{
    return (struct socks_reply){{5, (char)code, 0, 1}};
}

MUST_CHECK int socks_read_methods(struct slice *input, bool *no_password, bool *password);
MUST_CHECK int socks_read_password(struct slice *input, struct slice *user, struct slice *password);
/* Also fails with -EINVAL for a bad host or port, and with -ENOTSUP for any command but CONNECT. */
MUST_CHECK int socks_read_request(struct slice *input, struct authority *target);
