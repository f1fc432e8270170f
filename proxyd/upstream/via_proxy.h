/* Speaking to the upstream proxy, over a flow's `origin`. */
#pragma once

#include "lib/http/head.h"
#include "proxyd/upstream/dial.h"

/* A zeroed one is stopped. */
struct handshake {
    struct flow *flow;
    dial_handler *handler;
    void *owner;
    struct buffer output, input;
    size_t scanned;
};

/* Asks for a tunnel to the flow's target, and reads not a byte past the answer. */
void handshake_start(struct handshake *handshake, struct flow *flow, dial_handler *handler,
                     void *owner);
void handshake_stop(struct handshake *handshake);

/* What a request points into once it is addressed to the proxy. A zeroed one is empty. */
struct upstream_text {
    struct buffer url;
    char credentials[2 * sizeof(((struct upstream_proxy *)0)->credentials)];
};

/* Changes a plain request into what a proxy takes. */
MUST_CHECK int upstream_address_request(const struct flow *flow, struct http_head *request,
                                        struct upstream_text *text);

static inline void upstream_release(struct upstream_text *text)
{
    buffer_free(&text->url);
}
