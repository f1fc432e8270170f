/* The server name in a TLS ClientHello. No I/O, and the bytes are left as they are. */
#pragma once

#include "lib/net/name.h"

/* Of the bytes on the wire, records' headers included. */
#define TLS_HELLO_MAX (64 * KIB)

/* The fatal alerts that Postern sends, as whole records. */
#define TLS_ALERT_ACCESS_DENIED SLICE("\x15\x03\x03\x00\x02\x02\x31")
#define TLS_ALERT_DECODE_ERROR SLICE("\x15\x03\x03\x00\x02\x02\x32")
#define TLS_ALERT_INTERNAL_ERROR SLICE("\x15\x03\x03\x00\x02\x02\x50")

enum hello_result {
    HELLO_MALFORMED,
    HELLO_NOT_TLS,
    HELLO_INCOMPLETE, /* call again, from the start, with more */
    HELLO_BAD_NAME,
    HELLO_NO_NAME, /* none, or an address in place of one */
    HELLO_NAMED,
};

/* However the hello is cut into reads and records, the result is the same. */
enum hello_result tls_hello_parse(struct slice stream, struct name *name);
