#include "lib/tls/stream.h"

#include <errno.h>
#include <openssl/err.h>

/* The records for this much go out in one system call. */
#define BATCH_SIZE (64 * KIB)
#define SEALED_MAX (2 * BATCH_SIZE)

struct tls_layer {
    struct stream_layer layer;
    struct stream *stream;
    SSL *tls;
    struct buffer read_ahead;
    struct buffer sealed; /* records that the socket has not taken yet */
    size_t sealed_size;   /* of the plain text in them, which counts as written once they are out */
    bool is_sealing;
    int failure;  /* of the socket */
    int ending;   /* 1 for a clean end or a negative errno, kept for the read after the last data */
    bool starved; /* what OpenSSL holds is less than a record */
    bool has_finished;
};

static struct tls_layer *layer_of(const struct stream *stream)
{
    return CONTAINER_OF(stream->layer, struct tls_layer, layer);
}

static int settle_socket(BIO *bio, ssize_t result, int waits_for)
{
    BIO_clear_retry_flags(bio);
    if (result == -EAGAIN)
        BIO_set_flags(bio, waits_for | BIO_FLAGS_SHOULD_RETRY);
    else if (result <= 0)
        ((struct tls_layer *)BIO_get_data(bio))->failure = result < 0 ? (int)result : -ENODATA;
    return (int)MAX(result, -1);
}

static int read_socket(BIO *bio, char *out, int size)
{
    struct tls_layer *own = BIO_get_data(bio);
    struct slice early = slice_head(buffer_slice(&own->read_ahead), (size_t)size);

    if (early.size == 0)
        return settle_socket(bio, stream_read_socket(own->stream, out, (size_t)size),
                             BIO_FLAGS_READ);
    slice_copy(early, out, early.size);
    buffer_consume(&own->read_ahead, early.size);
    if (buffer_size(&own->read_ahead) == 0)
        buffer_free(&own->read_ahead);
    return (int)early.size;
}

static int flush_sealed(struct tls_layer *own)
{
    if (buffer_size(&own->sealed) == 0)
        return 0;

    ssize_t written = stream_write_socket(own->stream, buffer_slice(&own->sealed));
    if (written < 0)
        return (int)written;
    buffer_consume(&own->sealed, (size_t)written);
    return buffer_size(&own->sealed) > 0 ? -EAGAIN : 0;
}

/* An alert or a key update must not overtake the records before it. */
static int write_socket(BIO *bio, const char *data, int size)
{
    struct tls_layer *own = BIO_get_data(bio);
    const struct slice bytes = {data, (size_t)size};

    if (!own->is_sealing && flush_sealed(own) == 0)
        return settle_socket(bio, stream_write_socket(own->stream, bytes), BIO_FLAGS_WRITE);
    buffer_add(&own->sealed, bytes);
    return settle_socket(bio, own->sealed.failed ? -ENOBUFS : size, BIO_FLAGS_WRITE);
}

static long control_socket(BIO *bio, int command, long number, void *pointer)
{
    (void)number, (void)pointer;
    return command == BIO_CTRL_FLUSH ||
           (command == BIO_CTRL_EOF &&
            ((struct tls_layer *)BIO_get_data(bio))->failure == -ENODATA);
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

/* For a call of OpenSSL's that has not succeeded. 0 is the end of the stream. */
static int explain(struct tls_layer *own, int result)
{
    int kind = SSL_get_error(own->tls, result);

    if (kind == SSL_ERROR_WANT_READ || kind == SSL_ERROR_WANT_WRITE)
        return -EAGAIN;
    ERR_clear_error();
    own->has_finished |= kind != SSL_ERROR_ZERO_RETURN;
    return kind == SSL_ERROR_ZERO_RETURN ? 0 : own->failure ? own->failure : -EPROTO;
}

static bool holds_input(const struct stream *stream)
{
    const struct tls_layer *own = layer_of(stream);
    return own->ending != 0 || buffer_size(&own->read_ahead) > 0 ||
           (!own->starved && SSL_has_pending(own->tls));
}

/* It asks the socket once, and then takes only what has come already. */
static ssize_t read_plain(struct stream *stream, char *out, size_t size)
{
    struct tls_layer *own = layer_of(stream);
    size_t total = 0, got;

    own->starved = false;
    while (own->ending == 0 && total < size && (total == 0 || holds_input(stream))) {
        if (SSL_read_ex(own->tls, out + total, size - total, &got)) {
            total += got;
            continue;
        }

        int cause = explain(own, 0);
        own->starved = cause == -EAGAIN;
        own->ending = own->starved ? 0 : cause == 0 ? 1 : cause;
        break;
    }
    return total > 0 ? (ssize_t)total : own->ending == 0 ? -EAGAIN : MIN(own->ending, 0);
}

static int seal(struct tls_layer *own, struct slice bytes)
{
    size_t written;

    own->is_sealing = true;
    buffer_reserve(&own->sealed, bytes.size + KIB);
    while (own->sealed_size < bytes.size && SSL_write_ex(own->tls, bytes.data + own->sealed_size,
                                                         bytes.size - own->sealed_size, &written))
        own->sealed_size += written;
    own->is_sealing = false;
    if (own->sealed_size == bytes.size)
        return 0;

    int cause = explain(own, 0);
    return cause < 0 ? cause : -EPIPE;
}

static ssize_t write_plain(struct stream *stream, struct slice bytes)
{
    struct tls_layer *own = layer_of(stream);
    size_t total = 0;

    while (total < bytes.size) {
        int status =
            own->sealed_size > 0 ? 0 : seal(own, slice_head(slice_skip(bytes, total), BATCH_SIZE));
        if (status < 0 || (status = flush_sealed(own)) < 0)
            return total > 0 ? (ssize_t)total : status;

        const size_t done = MIN(own->sealed_size, bytes.size - total);
        own->sealed_size -= done;
        total += done;
    }
    buffer_free(&own->sealed);
    return (ssize_t)total;
}

static void finish(struct stream *stream)
{
    struct tls_layer *own = layer_of(stream);

    if (!own->has_finished && SSL_is_init_finished(own->tls) && SSL_shutdown(own->tls) < 0)
        ERR_clear_error();
    own->has_finished = true;
}

static void release(struct stream *stream)
{
    struct tls_layer *own = layer_of(stream);

    SSL_free(own->tls);
    buffer_free(&own->read_ahead);
    buffer_free(&own->sealed);
    free(own);
}

SSL_CTX *tls_context_new(const SSL_METHOD *method)
{
    SSL_CTX *context = SSL_CTX_new(method);

    if (!context)
        return NULL;
    SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
    /* Many peers just close, and HTTP's own framing shows what is cut short. */
    SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION | SSL_OP_IGNORE_UNEXPECTED_EOF |
                                     SSL_OP_CLEANSE_PLAINTEXT);
    SSL_CTX_set_mode(context, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER |
                                  SSL_MODE_RELEASE_BUFFERS);
    SSL_CTX_set_read_ahead(context, 1);
    return context;
}

int tls_stream_start(struct stream *stream, SSL *tls, struct slice read_ahead)
{
    struct tls_layer *own = tls ? malloc(sizeof(*own)) : NULL;
    BIO *bio = own && socket_method() ? BIO_new(socket_method()) : NULL;

    if (!bio) {
        free(own);
        SSL_free(tls);
        return -ENOMEM;
    }
    *own = (struct tls_layer){{read_plain, write_plain, holds_input, finish, release},
                              stream,
                              tls,
                              .read_ahead = BUFFER_UP_TO(read_ahead.size),
                              .sealed = BUFFER_UP_TO(SEALED_MAX)};
    stream->layer = &own->layer;
    BIO_set_data(bio, own);
    BIO_set_init(bio, 1);
    SSL_set_bio(tls, bio, bio);
    if (read_ahead.size > 0)
        buffer_add(&own->read_ahead, read_ahead);
    return own->read_ahead.failed ? -ENOMEM : 0;
}

int tls_stream_shake_hands(struct stream *stream, const char **cause)
{
    struct tls_layer *own = layer_of(stream);
    int result = SSL_do_handshake(own->tls);

    own->starved = result != 1;
    if (result == 1)
        return 0;

    const char *words = ERR_reason_error_string(ERR_peek_error());
    int status = explain(own, result);
    if (status == -EAGAIN)
        stream_want(stream, SSL_want_write(own->tls) ? WATCH_WRITE : WATCH_READ);
    *cause = words ? words : "it closed the connection";
    return status < 0 ? status : -EPIPE;
}

SSL *tls_stream_session(const struct stream *stream)
{
    return layer_of(stream)->tls;
}

bool tls_stream_speaks_http2(const struct stream *stream)
{
    const unsigned char *name = NULL;
    unsigned size = 0;

    if (stream->layer)
        SSL_get0_alpn_selected(layer_of(stream)->tls, &name, &size);
    return slice_is((struct slice){(const char *)name, size}, "h2");
}
