/*
 * The server side of an HTTP/2 connection. Each stream is an exchange (lib/http/exchange.h). The
 * responder sees a WebSocket (RFC 8441) as the HTTP/1.1 upgrade that it stands for.
 */
#pragma once

#include "lib/http/server.h"
#include "lib/http2/session.h"

struct http2_server {
    struct http2_session session;
    const struct http_server_callbacks *callbacks;
    void *owner;
    bool is_going_away;
    int failure; /* why the session ended: 0 or a negative errno */
};

/*
 * Like http_server_start(), except that hijacking an exchange aborts it. Call http2_server_stop()
 * even if this fails.
 */
MUST_CHECK int http2_server_start(struct http2_server *server, struct stream *stream,
                                  struct slice read_ahead,
                                  const struct http_server_callbacks *calls, void *owner);
void http2_server_stop(struct http2_server *server);

/*
 * Ends the session gracefully, in two calls. The first tells the client to open no more streams.
 * The second, a round trip or more later, refuses any further one. Open streams run to their end.
 */
void http2_server_go_away(struct http2_server *server);

/* The exchange that belongs to an element of `session.streams`. */
struct exchange *http2_server_exchange(struct list *link);
