/* Speaks to the upstream proxy of the config: CONNECT for a tunnel, or a plain request's URL. */
#pragma once

#include "lib/config/config.h"
#include "lib/http/head.h"
#include "lib/net/stream.h"

/* `status` is 0 if the tunnel is open, or a negative errno. */
typedef void proxy_handshake_handler(void *owner, int status);

/* A zeroed one is stopped. */
struct proxy_handshake {
    struct stream *stream;
    proxy_handshake_handler *handler;
    void *owner;
    struct buffer output, input;
    size_t scanned;
};

/*
 * Asks for a tunnel to `target`. Borrows the stream and takes over its events. Reads nothing past
 * the proxy's response, because the bytes after it are the origin's.
 */
void proxy_handshake_start(struct proxy_handshake *handshake, struct stream *stream,
                           const struct upstream_proxy *proxy, const struct authority *target,
                           proxy_handshake_handler *handler, void *owner);
void proxy_handshake_stop(struct proxy_handshake *handshake);

/* The text that a request points into after proxied_request_rewrite(). Zero it first. */
struct proxied_request {
    struct buffer url;
    char credentials[2 * sizeof(((struct upstream_proxy *)0)->credentials)];
};

/* Gives a plain request the absolute URL and the credentials that the proxy expects. */
MUST_CHECK int proxied_request_rewrite(struct proxied_request *storage,
                                       const struct upstream_proxy *proxy,
                                       const struct authority *target, struct http_head *request);

static inline void proxied_request_free(struct proxied_request *storage)
{
    buffer_free(&storage->url);
}
