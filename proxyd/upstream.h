/* Speaking to the upstream proxy, over a flow's `origin`. */
#pragma once

#include "lib/http/head.h"
#include "proxyd/dial.h"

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

/* Writes a plain request's head as a proxy takes it. */
void upstream_write_request(const struct flow *flow, struct http_head *request, struct buffer *out);
