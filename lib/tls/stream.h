/* TLS on a stream. Once the handshake is done, the stream's own calls read and write plain text. */
#pragma once

#include <openssl/ssl.h>

#include "lib/net/stream.h"

/* With the settings that every context here has. NULL if there is no memory. */
SSL_CTX *tls_context_new(const SSL_METHOD *method);

/* Takes `tls`, also when it fails. `read_ahead` is what has been read from the stream already. */
MUST_CHECK int tls_stream_start(struct stream *stream, SSL *tls, struct slice read_ahead);

/* Fails with -EAGAIN, having set what the stream wants, until it is done. `cause` says why not. */
MUST_CHECK int tls_stream_shake_hands(struct stream *stream, const char **cause);

SSL *tls_stream_session(const struct stream *stream);
bool tls_stream_speaks_http2(const struct stream *stream);
