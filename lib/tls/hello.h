/* Extracts the server name (SNI) from a TLS ClientHello, without consuming it. No I/O. */
#pragma once

#include "lib/net/hostname.h"

/* The largest ClientHello, counting its record headers. */
#define TLS_HELLO_MAX (64 * KIB)

/* The fatal alerts that Postern sends, as complete records. */
#define TLS_ALERT_ACCESS_DENIED SLICE("\x15\x03\x03\x00\x02\x02\x31")
#define TLS_ALERT_DECODE_ERROR SLICE("\x15\x03\x03\x00\x02\x02\x32")
#define TLS_ALERT_INTERNAL_ERROR SLICE("\x15\x03\x03\x00\x02\x02\x50")

enum tls_hello_result {
    HELLO_MALFORMED,
    HELLO_NOT_TLS,
    HELLO_INCOMPLETE, /* call again with all the input once more has arrived */
    HELLO_BAD_NAME,
    HELLO_NO_NAME, /* no SNI, or an IP address as the SNI */
    HELLO_NAMED,
};

/*
 * Sets `name` only for HELLO_NAMED. The result does not depend on how the ClientHello is split into
 * reads or records.
 */
enum tls_hello_result tls_hello_parse(struct slice stream, struct hostname *name);
