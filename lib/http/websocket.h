/*
 * WebSocket framing (RFC 6455), built on wslay. No I/O: the caller feeds in received bytes, and
 * sends the contents of `output`.
 */
#pragma once

#include "lib/base/buffer.h"

enum {
    WEBSOCKET_KEY_SIZE = 24
};

/* The value of Sec-WebSocket-Key or Sec-WebSocket-Accept. */
struct websocket_token {
    char text[32];
};

struct websocket_token websocket_new_key(void);
struct websocket_token websocket_accept_token(struct slice key);

typedef void websocket_handler(void *owner, bool is_text, struct slice message);

struct websocket {
    struct wslay_event_context *context;
    websocket_handler *handler;
    void *owner;
    struct slice input;
    struct buffer output; /* any failure to send sets `output.failed` */
};

/* wslay keeps a pointer to the struct, so the struct must not move afterwards. */
MUST_CHECK int websocket_open(struct websocket *websocket, bool is_client, size_t message_max,
                              websocket_handler *handler, void *owner);
void websocket_free(struct websocket *websocket);

/*
 * Calls the handler for each complete message. Fails with -EPIPE after a close frame or a protocol
 * error.
 */
MUST_CHECK int websocket_feed(struct websocket *websocket, struct slice bytes);

void websocket_send(struct websocket *websocket, bool is_text, struct slice message);
void websocket_send_ping(struct websocket *websocket);
void websocket_send_close(struct websocket *websocket);
