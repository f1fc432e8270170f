/*
 * Relays opaque bytes between a client and its origin. The owner passes on the events of both
 * streams, and the tunnel sets what each stream wants next. The origin has TLS only if the client
 * has.
 */
#pragma once

#include "proxyd/core/downstream.h"

/* What one direction has read and not yet written. */
struct tunnel_half {
    struct pooled_pipe *pipe;
    uint32_t queued; /* bytes in the pipe */
    bool blocked;    /* without a pipe: waiting until the destination is writable */
    bool ended;
};

/* The owner sets the first four members, and zeroes the rest. */
struct tunnel {
    struct downstream *client;
    struct stream *origin;
    /*
     * The client's `pending` bytes have not been sniffed, so none is sent. While this is set the
     * owner reads from the client itself, and passes on no WATCH_READ for that stream.
     */
    bool is_sniffing;
    /*
     * With `is_sniffing`, sends the `pending` bytes all the same, and leaves them in the buffer. It
     * is for a client that waits for an answer to bytes that could still become HTTP or TLS.
     */
    bool sends_early;
    bool has_replied; /* the origin has sent something */
    uint32_t sent_early;
    struct tunnel_half up, down;
    struct buffer *plaintext; /* with TLS: read from the origin, and not yet written */
};

enum {
    TUNNEL_FINISHED = 1 /* both directions have ended cleanly */
};

/*
 * Each returns 0 while the tunnel is open, TUNNEL_FINISHED, or a negative errno, and moves the
 * client's deadline. Call tunnel_resume() at the start and after changing `is_sniffing` or
 * `pending`: it sends the `pending` bytes that may go.
 */
MUST_CHECK int tunnel_resume(struct tunnel *tunnel);
MUST_CHECK int tunnel_on_client_ready(struct tunnel *tunnel, unsigned ready);
MUST_CHECK int tunnel_on_origin_ready(struct tunnel *tunnel, unsigned ready);

/* Whether the origin has sent bytes that the client has not been given yet. */
bool tunnel_holds_reply(const struct tunnel *tunnel);

/* Returns the tunnel's pipes to the pool. Bytes that are still in them are lost. */
void tunnel_stop(struct tunnel *tunnel);
