/*
 * Whether a stream's first bytes could be taken for HTTP or TLS by any server, however lenient. The
 * strict parsers then decide whether they are. Bytes that resemble neither are relayed unread, so a
 * mistake here would let a guest hide a Host.
 */
#pragma once

#include "lib/base/slice.h"

enum resemblance {
    RESEMBLANCE_NONE,
    RESEMBLANCE_UNDECIDED, /* more bytes are needed */
    RESEMBLANCE_FOUND,
};

enum resemblance resemblance_to_http(struct slice bytes);

/* For bytes that do not start as an ordinary ClientHello. */
enum resemblance resemblance_to_tls(struct slice bytes);
