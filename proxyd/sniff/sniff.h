/*
 * Protocol sniffing: finds out from a client's first bytes whether it speaks TLS, HTTP or something
 * else, and where the policy lets it go. The caller reads the bytes and acts on the result.
 */
#pragma once

#include "proxyd/core/downstream.h"

enum sniff_outcome {
    SNIFF_DENIED,        /* the decision says why; the denial is not recorded yet */
    SNIFF_UNDECIDED,     /* too few bytes to tell HTTP or TLS from another protocol */
    SNIFF_PARTIAL_HELLO, /* TLS, and the rest of the hello is still to come */
    SNIFF_HTTP,          /* each request will be evaluated by itself */
    SNIFF_INSPECT,       /* TLS that proxyd must terminate */
    SNIFF_OPAQUE,        /* allowed, as bytes to relay */
};

/* Set with SNIFF_DENIED, SNIFF_INSPECT and SNIFF_OPAQUE. */
struct sniff_route {
    struct authority target;
    struct decision decision;
};

/*
 * Examines the client's `pending` bytes without consuming them, and notes TLS in the flow's
 * `protocol`. `ended` says that the client will send no more. In an inspected flow the bytes are
 * the plaintext.
 */
enum sniff_outcome sniff_examine(struct downstream *client, bool ended, struct sniff_route *route);

/* Peeks at an origin's first bytes, in clear, for an HTTP/2 SETTINGS frame. */
bool sniff_origin_starts_http2(const struct stream *origin);
