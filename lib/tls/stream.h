/*
 * A TLS layer for a stream (lib/net/stream.h). After the handshake, stream_read() and
 * stream_write() work on plaintext.
 */
#pragma once

#include <openssl/ssl.h>

#include "lib/base/error.h"
#include "lib/net/stream.h"

/* A context with Postern's common settings, such as TLS 1.2 or later. NULL means out of memory. */
SSL_CTX *tls_context_new(const SSL_METHOD *method);

/*
 * Takes ownership of `tls`, even on failure. `read_ahead` is input that the caller has already read
 * from the stream.
 */
MUST_CHECK int tls_stream_start(struct stream *stream, SSL *tls, struct slice read_ahead);

/*
 * Continues the handshake, and returns 0 once it is complete. Fails with -EAGAIN after registering
 * for the event that it needs. Any other failure is described in `error`.
 */
MUST_CHECK int tls_stream_handshake(struct stream *stream, struct error *error);

/*
 * Moves established TLS to a new stream on the same socket, as that stream's outer layer. The other
 * functions here ignore an outer layer, so that more TLS can be started inside it.
 */
void tls_stream_make_outer(struct stream *from, struct stream *to);

SSL *tls_stream_session(const struct stream *stream);
/* The protocol that ALPN selected, such as "h2". Empty if none was, or if there is no TLS. */
struct slice tls_stream_protocol(const struct stream *stream);

/* Whether the peer has closed or broken off after the handshake without sending any data. */
bool tls_stream_ended_unused(const struct stream *stream);
