/*
 * The header of HAProxy's PROXY protocol, versions 1 and 2, in which a balancer passes on the
 * address of its client.
 */
#pragma once

#include "lib/net/address.h"

#define PROXY_HEADER_MAX (16 * KIB)

struct proxy_header {
    /* False for the balancer's own health checks, and for a client that did not come over TCP. */
    bool has_source;
    struct address source;
};

/*
 * Takes the header off the start of `input`. Fails with -EAGAIN if more bytes may complete it, and
 * otherwise with -EBADMSG. The extensions of version 2 are skipped.
 */
MUST_CHECK int proxy_header_read(struct slice *input, struct proxy_header *header);
