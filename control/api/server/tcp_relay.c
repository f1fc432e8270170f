#include "control/api/server/tcp_relay.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <sys/socket.h>

#include "control/api/server/server.h"
#include "lib/base/file.h"
#include "lib/net/stream.h"

#define CHUNK_SIZE (16 * KIB)

enum {
    TCP_RELAYS_MAX = 512, /* half of the API's connections, so that the socket always has room */
    RELAYS_PER_TOKEN_MAX = TCP_RELAYS_MAX / 2,
    UNAUTHENTICATED_MS = 10000, /* to show a token in */
    REVOKED_MS = 10,            /* so that whoever revokes their own token hears that it worked */
    CHUNKS_PER_WAKEUP = 16,
};

struct tcp_relay {
    struct list link;
    struct control *control;
    uint64_t serial;
    struct token_id token; /* the last that was shown */
    struct timer deadline;
    struct stream outer, inner;
    SSL *tls;
    struct buffer inward, outward;
    unsigned outer_wants;
    bool outer_ended;
};

int tcp_relays_prepare(struct control *control, struct error *error)
{
    const struct config *config = control_config(control);

    if (control->tcp_listener < 0 || !config->api_key[0])
        return 0;
    control->tls = SSL_CTX_new(TLS_server_method());
    if (!control->tls || !SSL_CTX_set_min_proto_version(control->tls, TLS1_2_VERSION) ||
        !SSL_CTX_use_certificate_chain_file(control->tls, config->api_certificate) ||
        !SSL_CTX_use_PrivateKey_file(control->tls, config->api_key, SSL_FILETYPE_PEM) ||
        !SSL_CTX_check_private_key(control->tls)) {
        const char *cause = ERR_reason_error_string(ERR_peek_error());
        return FAIL(error, -EINVAL, "cannot use tls.api, %s and %s: %s", config->api_certificate,
                    config->api_key,
                    cause ? cause : "they must be PEM files of a certificate and its key");
    }
    SSL_CTX_set_mode(control->tls, SSL_MODE_ENABLE_PARTIAL_WRITE |
                                       SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER |
                                       SSL_MODE_RELEASE_BUFFERS);
    SSL_CTX_set_options(control->tls, SSL_OP_NO_RENEGOTIATION | SSL_OP_CLEANSE_PLAINTEXT);
    return 0;
}

static void destroy(void *owner)
{
    struct tcp_relay *relay = owner;

    list_remove(&relay->link);
    relay->control->relay_count--;
    timer_stop(&relay->deadline);
    SSL_free(relay->tls);
    stream_close(&relay->outer);
    stream_close(&relay->inner);
    buffer_free(&relay->inward);
    buffer_free(&relay->outward);
    free(relay);
}

static ssize_t settle_tls(struct tcp_relay *relay, int result)
{
    int cause = result > 0 ? SSL_ERROR_NONE : SSL_get_error(relay->tls, result);

    ERR_clear_error();
    if (cause != SSL_ERROR_WANT_READ && cause != SSL_ERROR_WANT_WRITE)
        return result > 0 ? result : cause == SSL_ERROR_ZERO_RETURN ? 0 : -EPIPE;
    relay->outer_wants |= cause == SSL_ERROR_WANT_READ ? WATCH_READ : WATCH_WRITE;
    return -EAGAIN;
}

static ssize_t read_outer(struct tcp_relay *relay)
{
    if (!relay->tls) {
        ssize_t got = stream_read(&relay->outer, &relay->inward, CHUNK_SIZE);
        relay->outer_wants |= got == -EAGAIN ? WATCH_READ : 0;
        return got;
    }

    char *room = buffer_reserve(&relay->inward, CHUNK_SIZE);
    ssize_t got = room ? settle_tls(relay, SSL_read(relay->tls, room, CHUNK_SIZE)) : -ENOMEM;
    buffer_commit(&relay->inward, (size_t)MAX(got, 0));
    return got;
}

static ssize_t write_outer(struct tcp_relay *relay)
{
    struct slice pending = buffer_slice(&relay->outward);
    ssize_t sent = relay->tls
                       ? settle_tls(relay, SSL_write(relay->tls, pending.data, (int)pending.size))
                       : stream_write(&relay->outer, pending);

    relay->outer_wants |= sent == -EAGAIN && !relay->tls ? WATCH_WRITE : 0;
    buffer_consume(&relay->outward, (size_t)MAX(sent, 0));
    return sent == 0 ? -EPIPE : sent;
}

/* Each returns 1 if it moved something, 0 if it waits, or a failure. */
static int move_inward(struct tcp_relay *relay)
{
    if (buffer_size(&relay->inward) > 0) {
        int status = stream_flush(&relay->inner, &relay->inward);
        /* Also after a failure, since there may still be an answer to send. */
        if (status != -EAGAIN)
            buffer_free(&relay->inward);
        return status != -EAGAIN;
    }

    ssize_t got = relay->outer_ended ? -EAGAIN : read_outer(relay);
    relay->outer_ended |= got == 0;
    if (got == 0)
        stream_finish(&relay->inner);
    return got > 0 ? 1 : got == -EAGAIN ? 0 : (int)got;
}

static int move_outward(struct tcp_relay *relay)
{
    ssize_t moved = buffer_size(&relay->outward) > 0
                        ? write_outer(relay)
                        : stream_read(&relay->inner, &relay->outward, CHUNK_SIZE);

    if (moved == 0 && relay->tls)
        SSL_shutdown(relay->tls);
    return moved > 0 ? 1 : moved == -EAGAIN ? 0 : -EPIPE;
}

static void pump(void *owner, unsigned ready)
{
    struct tcp_relay *relay = owner;
    int inward = 1, outward = 1;

    (void)ready;
    for (int chunks = 0;
         inward + outward > 0 && MIN(inward, outward) >= 0 && chunks < CHUNKS_PER_WAKEUP;
         chunks++) {
        relay->outer_wants = 0;
        inward = move_inward(relay);
        outward = move_outward(relay);
    }
    if (inward < 0 || outward < 0) {
        ERR_clear_error();
        destroy(relay);
        return;
    }
    stream_want(&relay->outer, relay->outer_wants);
    stream_want(&relay->inner, (buffer_size(&relay->outward) > 0 ? 0 : WATCH_READ) |
                                   (buffer_size(&relay->inward) > 0 ? WATCH_WRITE : 0));
    if (inward + outward > 0)
        watch_wake(&relay->inner.watch);
}

/* The oldest that has shown no token makes way, so that strangers cannot keep others out. */
static bool make_room(struct control *control)
{
    LIST_EACH(link, &control->relays)
        if (control->relay_count >= TCP_RELAYS_MAX &&
            !CONTAINER_OF(link, struct tcp_relay, link)->token.text[0])
            destroy(CONTAINER_OF(link, struct tcp_relay, link));
    return control->relay_count < TCP_RELAYS_MAX;
}

void tcp_relays_accept(void *owner, int fd)
{
    struct control *control = owner;
    struct tcp_relay *relay = make_room(control) ? calloc(1, sizeof(*relay)) : NULL;
    int ends[2];

    if (!relay || socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) < 0) {
        free(relay);
        fd_close(&fd);
        return;
    }
    relay->control = control;
    relay->serial = ++control->serial;
    relay->inward = BUFFER_SENSITIVE(CHUNK_SIZE);
    relay->outward = BUFFER_UP_TO(CHUNK_SIZE);
    list_append(&control->relays, &relay->link);
    control->relay_count++;
    timer_init(&relay->deadline, control->worker.loop, destroy, relay);
    timer_start(&relay->deadline, UNAUTHENTICATED_MS);
    stream_open(&relay->outer, control->worker.loop, fd, pump, relay);
    stream_open(&relay->inner, control->worker.loop, ends[0], pump, relay);
    server_serve(control, ends[1], relay->serial);
    /* A client that vanishes would otherwise keep its stream of records for good. */
    ignore_result(socket_set_option(fd, SOL_SOCKET, SO_KEEPALIVE, 1));
    if (control->tls && (!(relay->tls = SSL_new(control->tls)) || !SSL_set_fd(relay->tls, fd))) {
        destroy(relay);
        return;
    }
    if (relay->tls)
        SSL_set_accept_state(relay->tls);
    pump(relay, 0);
}

bool tcp_relays_note_token(struct control *control, uint64_t serial, const struct token_id *token)
{
    LIST_EACH(link, &control->relays) {
        struct tcp_relay *relay = CONTAINER_OF(link, struct tcp_relay, link);
        if (relay->serial != serial)
            continue;
        relay->token = *token;
        timer_stop(&relay->deadline);
        return true;
    }
    return false;
}

bool tcp_relays_token_is_over_limit(struct control *control, const char *token_id)
{
    size_t count = 0;

    LIST_EACH(link, &control->relays)
        count += strcmp(CONTAINER_OF(link, struct tcp_relay, link)->token.text, token_id) == 0;
    return count > RELAYS_PER_TOKEN_MAX;
}

void tcp_relays_close_for_token(struct control *control, const char *token_id)
{
    LIST_EACH(link, &control->relays)
        if (strcmp(CONTAINER_OF(link, struct tcp_relay, link)->token.text, token_id) == 0)
            timer_start(&CONTAINER_OF(link, struct tcp_relay, link)->deadline, REVOKED_MS);
}
