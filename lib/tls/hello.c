/* RFC 8446 sections 4.1.2 and 5.1, and RFC 6066 section 3. */
#include "lib/tls/hello.h"

#include <errno.h>

#include "lib/base/buffer.h"
#include "lib/base/cursor.h"
#include "lib/net/address.h"

enum {
    RECORD_HANDSHAKE = 22,
    RECORD_SIZE_LIMIT = 16384,
    RECORDS_MAX = 256,
    MAJOR_VERSION = 3,
    HANDSHAKE_CLIENT_HELLO = 1,
    HANDSHAKE_HEADER_SIZE = 4,
    EXTENSION_SERVER_NAME = 0,
    NAME_TYPE_HOST = 0,
};

/* Servers disagree on which of several names counts, so the list must have exactly one. */
static enum tls_hello_result read_server_name(struct cursor extension, struct hostname *name)
{
    struct cursor list = cursor_nested(&extension, 2);
    uint8_t type = cursor_u8(&list);
    struct slice host = cursor_prefixed(&list, 2);
    struct address address;

    if (type != NAME_TYPE_HOST || !cursor_done(&list) || !cursor_done(&extension))
        return HELLO_MALFORMED;
    if (hostname_parse(host, name) == 0)
        return HELLO_NAMED;
    return address_parse(host, &address) == 0 ? HELLO_NO_NAME : HELLO_BAD_NAME;
}

static enum tls_hello_result read_client_hello(struct cursor hello, struct hostname *name)
{
    struct cursor server_name = {0};
    size_t server_names = 0;

    cursor_bytes(&hello, 2 + 32); /* version, random */
    cursor_prefixed(&hello, 1);   /* session id */
    cursor_prefixed(&hello, 2);   /* cipher suites */
    cursor_prefixed(&hello, 1);   /* compression methods */
    if (cursor_done(&hello))
        return HELLO_NO_NAME;

    struct cursor extensions = cursor_nested(&hello, 2);
    while (cursor_more(&extensions)) {
        uint16_t type = cursor_u16(&extensions);
        struct cursor extension = cursor_nested(&extensions, 2);
        if (type == EXTENSION_SERVER_NAME) {
            server_name = extension;
            server_names++;
        }
    }
    if (!cursor_done(&extensions) || !cursor_done(&hello) || server_names > 1)
        return HELLO_MALFORMED;
    return server_names ? read_server_name(server_name, name) : HELLO_NO_NAME;
}

static enum tls_hello_result read_handshake(struct slice handshake, struct hostname *name)
{
    struct cursor cursor = cursor_over(handshake);
    uint8_t type = cursor_u8(&cursor);
    struct cursor hello = cursor_nested(&cursor, 3);

    /* Reject trailing data: it could be a second ClientHello, with another name. */
    if (type != HANDSHAKE_CLIENT_HELLO || !cursor_done(&cursor))
        return HELLO_MALFORMED;
    return read_client_hello(hello, name);
}

/*
 * Returns the number of records that the ClientHello spans, or -EAGAIN if it is incomplete. Nothing
 * is copied, so a client that sends a byte at a time costs little.
 */
static int count_records(struct slice stream)
{
    struct cursor cursor = cursor_over(stream);
    char storage[HANDSHAKE_HEADER_SIZE];
    struct buffer header = BUFFER_IN(storage);
    size_t received = 0;

    for (int count = 1; count <= RECORDS_MAX; count++) {
        uint8_t type = cursor_u8(&cursor);
        uint16_t version = cursor_u16(&cursor);
        size_t size = cursor_u16(&cursor);
        if (cursor.failed)
            return -EAGAIN;
        if (type != RECORD_HANDSHAKE || version >> 8 != MAJOR_VERSION || size == 0 ||
            size > RECORD_SIZE_LIMIT)
            return -EBADMSG;

        struct slice fragment = cursor_bytes(&cursor, size);
        if (cursor.failed)
            return -EAGAIN;
        buffer_add(&header, slice_head(fragment, sizeof(storage) - buffer_size(&header)));
        received += size;

        struct cursor start = cursor_over(buffer_slice(&header));
        bool is_hello = cursor_u8(&start) == HANDSHAKE_CLIENT_HELLO;
        size_t hello_size = HANDSHAKE_HEADER_SIZE + cursor_integer(&start, 3);
        if (!is_hello || hello_size > TLS_HELLO_MAX)
            return -EBADMSG;
        if (!start.failed && received >= hello_size)
            return count;
    }
    return -EBADMSG;
}

enum tls_hello_result tls_hello_parse(struct slice stream, struct hostname *name)
{
    static const char start[] = {RECORD_HANDSHAKE, MAJOR_VERSION};
    struct slice seen = slice_head(stream, sizeof(start));

    if (!slice_equal(seen, (struct slice){start, seen.size}))
        return HELLO_NOT_TLS;

    int records = count_records(slice_head(stream, TLS_HELLO_MAX));
    if (records < 0)
        return records == -EAGAIN && stream.size < TLS_HELLO_MAX ? HELLO_INCOMPLETE
                                                                 : HELLO_MALFORMED;

    CLEANUP(buffer_free) struct buffer joined = BUFFER_UP_TO(TLS_HELLO_MAX);
    struct cursor cursor = cursor_over(stream);
    for (int i = 0; i < records; i++) {
        cursor_bytes(&cursor, 3);
        struct slice fragment = cursor_prefixed(&cursor, 2);
        if (records == 1)
            return read_handshake(fragment, name);
        buffer_add(&joined, fragment);
    }
    return joined.failed ? HELLO_MALFORMED : read_handshake(buffer_slice(&joined), name);
}
