#include "lib/http/websocket.h"

#include <errno.h>
#include <openssl/evp.h>
#include <wslay/wslay.h>

#include "lib/base/hash.h"
#include "lib/base/text.h"
#include "lib/formats/base64.h"

#define OUTPUT_MAX (8 * MIB)

static struct websocket_token encode(const uint8_t *bytes, size_t size)
{
    struct websocket_token token;

    base64_encode((struct slice){(const char *)bytes, size}, token.text, sizeof(token.text));
    return token;
}

struct websocket_token websocket_new_key(void)
{
    uint8_t nonce[16];

    random_fill(nonce, sizeof(nonce));
    return encode(nonce, sizeof(nonce));
}

struct websocket_token websocket_accept_token(struct slice key)
{
    uint8_t digest[EVP_MAX_MD_SIZE];
    char joined[128];
    unsigned size = 0;

    TEXT_FORMAT(joined, "%.*s258EAFA5-E914-47DA-95CA-C5AB0DC85B11", SLICE_ARGS(key));
    EVP_Digest(joined, strlen(joined), digest, &size, EVP_sha1(), NULL);
    return encode(digest, size);
}

static ssize_t on_read(wslay_event_context_ptr context, uint8_t *out, size_t size, int flags,
                       void *owner)
{
    struct websocket *websocket = owner;
    struct slice piece = slice_head(websocket->input, size);

    (void)flags;
    if (piece.size == 0) {
        wslay_event_set_error(context, WSLAY_ERR_WOULDBLOCK);
        return -1;
    }
    memcpy(out, piece.data, piece.size);
    websocket->input = slice_skip(websocket->input, piece.size);
    return (ssize_t)piece.size;
}

static ssize_t on_write(wslay_event_context_ptr context, const uint8_t *data, size_t size,
                        int flags, void *owner)
{
    (void)context, (void)flags;
    buffer_add(&((struct websocket *)owner)->output, (struct slice){(const char *)data, size});
    return (ssize_t)size;
}

static int on_generate_mask(wslay_event_context_ptr context, uint8_t *mask, size_t size,
                            void *owner)
{
    (void)context, (void)owner;
    random_fill(mask, size);
    return 0;
}

static void on_message(wslay_event_context_ptr context,
                       const struct wslay_event_on_msg_recv_arg *message, void *owner)
{
    struct websocket *websocket = owner;

    (void)context;
    if (!wslay_is_ctrl_frame(message->opcode))
        websocket->handler(websocket->owner, message->opcode == WSLAY_TEXT_FRAME,
                           (struct slice){(const char *)message->msg, message->msg_length});
}

int websocket_open(struct websocket *websocket, bool is_client, size_t message_max,
                   websocket_handler *handler, void *owner)
{
    static const struct wslay_event_callbacks callbacks = {
        .recv_callback = on_read,
        .send_callback = on_write,
        .genmask_callback = on_generate_mask,
        .on_msg_recv_callback = on_message,
    };

    *websocket =
        (struct websocket){.handler = handler, .owner = owner, .output = BUFFER_UP_TO(OUTPUT_MAX)};
    if ((is_client
             ? wslay_event_context_client_init(&websocket->context, &callbacks, websocket)
             : wslay_event_context_server_init(&websocket->context, &callbacks, websocket)) != 0) {
        websocket->context = NULL;
        return -ENOMEM;
    }
    wslay_event_config_set_max_recv_msg_length(websocket->context, message_max);
    return 0;
}

void websocket_free(struct websocket *websocket)
{
    wslay_event_context_free(websocket->context);
    websocket->context = NULL;
    buffer_free(&websocket->output);
}

static void flush(struct websocket *websocket, int queued)
{
    if (queued == WSLAY_ERR_NOMEM || wslay_event_send(websocket->context) != 0)
        websocket->output.failed = true;
}

int websocket_feed(struct websocket *websocket, struct slice bytes)
{
    websocket->input = bytes;

    int status = wslay_event_recv(websocket->context);
    flush(websocket, 0);
    return status == 0 && wslay_event_want_read(websocket->context) ? 0 : -EPIPE;
}

static void send_frame(struct websocket *websocket, uint8_t opcode, struct slice payload)
{
    const struct wslay_event_msg frame = {opcode, (const uint8_t *)payload.data, payload.size};
    flush(websocket, wslay_event_queue_msg(websocket->context, &frame));
}

void websocket_send(struct websocket *websocket, bool is_text, struct slice message)
{
    send_frame(websocket, is_text ? WSLAY_TEXT_FRAME : WSLAY_BINARY_FRAME, message);
}

void websocket_send_ping(struct websocket *websocket)
{
    send_frame(websocket, WSLAY_PING, SLICE(""));
}

void websocket_send_close(struct websocket *websocket)
{
    flush(websocket,
          wslay_event_queue_close(websocket->context, WSLAY_CODE_NORMAL_CLOSURE, NULL, 0));
}
