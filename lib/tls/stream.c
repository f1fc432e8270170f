#include "lib/tls/stream.h"

#include <errno.h>
#include <openssl/err.h>

#include "lib/base/cursor.h"

/* This much plaintext is encrypted at a time, and its records are sent in one system call. */
#define BATCH_SIZE (64 * KIB)
#define CIPHERTEXT_MAX (2 * BATCH_SIZE)

enum {
    INNER_RECORDS_MAX = 8 /* that get a record of their own in one batch */
};

struct tls_layer {
    struct stream_layer layer;
    struct stream *stream;
    SSL *tls;
    struct buffer read_ahead;
    struct buffer ciphertext; /* records that are not yet written to the socket */
    size_t encrypted_size;    /* their plaintext size, reported as written once they are sent */
    bool is_encrypting;
    int socket_error;        /* -ENODATA at end of file */
    int read_end;            /* 1 for EOF or a negative errno, returned after the last data */
    bool needs_socket_input; /* OpenSSL has buffered less than a record */
    bool write_closed, has_read_data;
};

static struct tls_layer *state_of(const struct stream_layer *layer)
{
    return CONTAINER_OF(layer, struct tls_layer, layer);
}

static struct tls_layer *layer_of(const struct stream *stream)
{
    return state_of(stream->layer);
}

static int to_bio_result(BIO *bio, ssize_t result, int retry_flag)
{
    BIO_clear_retry_flags(bio);
    if (result == -EAGAIN)
        BIO_set_flags(bio, retry_flag | BIO_FLAGS_SHOULD_RETRY);
    else if (result <= 0)
        ((struct tls_layer *)BIO_get_data(bio))->socket_error = result < 0 ? (int)result : -ENODATA;
    return (int)MAX(result, -1);
}

static int read_socket(BIO *bio, char *out, int size)
{
    struct tls_layer *state = BIO_get_data(bio);
    struct slice buffered = slice_head(buffer_slice(&state->read_ahead), (size_t)size);

    if (buffered.size == 0)
        return to_bio_result(bio,
                             stream_read_below(state->stream, &state->layer, out, (size_t)size),
                             BIO_FLAGS_READ);
    slice_copy(buffered, out, buffered.size);
    buffer_consume(&state->read_ahead, buffered.size);
    if (buffer_size(&state->read_ahead) == 0)
        buffer_free(&state->read_ahead);
    return (int)buffered.size;
}

static int flush_ciphertext(struct tls_layer *state)
{
    if (buffer_size(&state->ciphertext) == 0)
        return 0;

    ssize_t written =
        stream_write_below(state->stream, &state->layer, buffer_slice(&state->ciphertext));
    if (written < 0)
        return (int)written;
    buffer_consume(&state->ciphertext, (size_t)written);
    return buffer_size(&state->ciphertext) > 0 ? -EAGAIN : 0;
}

/* Queues behind any unsent records, so that an alert or a key update cannot overtake them. */
static int write_socket(BIO *bio, const char *data, int size)
{
    struct tls_layer *state = BIO_get_data(bio);
    const struct slice bytes = {data, (size_t)size};

    if (!state->is_encrypting && flush_ciphertext(state) == 0)
        return to_bio_result(bio, stream_write_below(state->stream, &state->layer, bytes),
                             BIO_FLAGS_WRITE);
    buffer_add(&state->ciphertext, bytes);
    return to_bio_result(bio, state->ciphertext.failed ? -ENOBUFS : size, BIO_FLAGS_WRITE);
}

static long control_socket(BIO *bio, int command, long number, void *pointer)
{
    (void)number, (void)pointer;
    return command == BIO_CTRL_FLUSH ||
           (command == BIO_CTRL_EOF &&
            ((struct tls_layer *)BIO_get_data(bio))->socket_error == -ENODATA);
}

static const BIO_METHOD *socket_method(void)
{
    static BIO_METHOD *method;

    if (!method && (method = BIO_meth_new(BIO_TYPE_SOURCE_SINK, "stream"))) {
        BIO_meth_set_read(method, read_socket);
        BIO_meth_set_write(method, write_socket);
        BIO_meth_set_ctrl(method, control_socket);
    }
    return method;
}

/* Converts the result of a failed OpenSSL call to a negative errno, or to 0 for end of stream. */
static int translate_error(struct tls_layer *state, int result)
{
    int kind = SSL_get_error(state->tls, result);

    if (kind == SSL_ERROR_WANT_READ || kind == SSL_ERROR_WANT_WRITE)
        return -EAGAIN;
    ERR_clear_error();
    if (kind == SSL_ERROR_ZERO_RETURN)
        return 0;
    state->write_closed = true;
    return state->socket_error ? state->socket_error : -EPROTO;
}

static bool has_buffered_input(const struct stream_layer *layer)
{
    const struct tls_layer *state = state_of(layer);
    return state->read_end != 0 || buffer_size(&state->read_ahead) > 0 ||
           (!state->needs_socket_input && SSL_has_pending(state->tls));
}

/* Returns as soon as some data has been decrypted and no more input is buffered. */
static ssize_t read_plaintext(struct stream_layer *layer, char *out, size_t size)
{
    struct tls_layer *state = state_of(layer);
    size_t total = 0, got;

    state->needs_socket_input = false;
    while (state->read_end == 0 && total < size && (total == 0 || has_buffered_input(layer))) {
        if (SSL_read_ex(state->tls, out + total, size - total, &got)) {
            total += got;
            continue;
        }

        int cause = translate_error(state, 0);
        state->needs_socket_input = cause == -EAGAIN;
        if (cause != -EAGAIN)
            state->read_end = cause == 0 ? 1 : cause;
        break;
    }
    state->has_read_data |= total > 0;
    if (total > 0)
        return (ssize_t)total;
    return state->read_end == 0 ? -EAGAIN : MIN(state->read_end, 0);
}

/*
 * The part of `bytes` to put in the next record: the inner TLS record that it seems to start with,
 * or else all of it. Debian 12's git stalls if a session ticket and the response after it arrive in
 * one outer record, because it waits on the socket after the ticket.
 */
static struct slice first_inner_record(struct slice bytes)
{
    struct cursor cursor = cursor_over(bytes);
    const uint8_t type = cursor_u8(&cursor);
    const uint16_t version = cursor_u16(&cursor);
    const size_t size = cursor_prefixed(&cursor, 2).size;

    if (cursor.failed || type != SSL3_RT_APPLICATION_DATA || version != TLS1_2_VERSION ||
        size >= SSL3_RT_MAX_PLAIN_LENGTH)
        return bytes;
    return slice_head(bytes, bytes.size - cursor.rest.size);
}

static int encrypt_batch(struct tls_layer *state, struct slice bytes)
{
    const bool is_outer = state->stream->outer == &state->layer;
    size_t written;

    state->is_encrypting = true;
    buffer_reserve(&state->ciphertext, bytes.size + KIB);
    for (size_t count = 0; state->encrypted_size < bytes.size; count++) {
        struct slice next = slice_skip(bytes, state->encrypted_size);

        if (is_outer && count < INNER_RECORDS_MAX)
            next = first_inner_record(next);
        if (!SSL_write_ex(state->tls, next.data, next.size, &written))
            break;
        state->encrypted_size += written;
    }
    state->is_encrypting = false;
    if (state->encrypted_size == bytes.size)
        return 0;

    int cause = translate_error(state, 0);
    return cause < 0 ? cause : -EPIPE;
}

static ssize_t write_plaintext(struct stream_layer *layer, struct slice bytes)
{
    struct tls_layer *state = state_of(layer);
    size_t total = 0;

    while (total < bytes.size) {
        int status = state->encrypted_size > 0
                         ? 0
                         : encrypt_batch(state, slice_head(slice_skip(bytes, total), BATCH_SIZE));
        if (status < 0 || (status = flush_ciphertext(state)) < 0)
            return total > 0 ? (ssize_t)total : status;

        const size_t done = MIN(state->encrypted_size, bytes.size - total);
        state->encrypted_size -= done;
        total += done;
    }
    buffer_free(&state->ciphertext);
    return (ssize_t)total;
}

static void send_close_notify(struct stream_layer *layer)
{
    struct tls_layer *state = state_of(layer);

    if (!state->write_closed && SSL_is_init_finished(state->tls) && SSL_shutdown(state->tls) < 0)
        ERR_clear_error();
    state->write_closed = true;
}

static void free_layer(struct stream_layer *layer)
{
    struct tls_layer *state = state_of(layer);

    SSL_free(state->tls);
    buffer_free(&state->read_ahead);
    buffer_free(&state->ciphertext);
    free(state);
}

SSL_CTX *tls_context_new(const SSL_METHOD *method)
{
    SSL_CTX *context = SSL_CTX_new(method);

    if (!context)
        return NULL;
    SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
    /* Many peers close without close_notify. HTTP's own framing detects truncation. */
    SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION | SSL_OP_IGNORE_UNEXPECTED_EOF |
                                     SSL_OP_CLEANSE_PLAINTEXT);
    SSL_CTX_set_mode(context, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER |
                                  SSL_MODE_RELEASE_BUFFERS);
    SSL_CTX_set_read_ahead(context, 1);
    return context;
}

int tls_stream_start(struct stream *stream, SSL *tls, struct slice read_ahead)
{
    struct tls_layer *state = tls ? malloc(sizeof(*state)) : NULL;
    BIO *bio = state && socket_method() ? BIO_new(socket_method()) : NULL;

    if (!bio) {
        free(state);
        SSL_free(tls);
        return -ENOMEM;
    }
    *state = (struct tls_layer){
        .layer = {.read = read_plaintext,
                  .write = write_plaintext,
                  .has_buffered_input = has_buffered_input,
                  .finish = send_close_notify,
                  .release = free_layer},
        .stream = stream,
        .tls = tls,
        .read_ahead = BUFFER_UP_TO(read_ahead.size),
        .ciphertext = BUFFER_UP_TO(CIPHERTEXT_MAX),
    };
    stream->layer = &state->layer;
    BIO_set_data(bio, state);
    BIO_set_init(bio, 1);
    SSL_set_bio(tls, bio, bio);
    if (read_ahead.size > 0)
        buffer_add(&state->read_ahead, read_ahead);
    return state->read_ahead.failed ? -ENOMEM : 0;
}

int tls_stream_handshake(struct stream *stream, struct error *error)
{
    struct tls_layer *state = layer_of(stream);
    int result = SSL_do_handshake(state->tls);

    state->needs_socket_input = result != 1;
    if (result == 1)
        return 0;

    const char *description = ERR_reason_error_string(ERR_peek_error());
    int status = translate_error(state, result);
    if (status == -EAGAIN) {
        stream_want(stream, SSL_want_write(state->tls) ? WATCH_WRITE : WATCH_READ);
        return status;
    }
    return FAIL(error, status < 0 ? status : -EPIPE, "%s",
                description ? description : "it closed the connection");
}

void tls_stream_make_outer(struct stream *from, struct stream *to)
{
    layer_of(from)->stream = to;
    to->outer = from->layer;
    from->layer = NULL;
}

SSL *tls_stream_session(const struct stream *stream)
{
    return layer_of(stream)->tls;
}

struct slice tls_stream_protocol(const struct stream *stream)
{
    const unsigned char *name = NULL;
    unsigned size = 0;

    if (stream->layer)
        SSL_get0_alpn_selected(layer_of(stream)->tls, &name, &size);
    return (struct slice){(const char *)name, size};
}

bool tls_stream_ended_unused(const struct stream *stream)
{
    return stream->layer && layer_of(stream)->read_end != 0 && !layer_of(stream)->has_read_data;
}
