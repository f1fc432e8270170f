/* The server's side of an HTTP/2 connection: an exchange for each stream. */
#pragma once

#include "lib/http/server.h"
#include "lib/http2/session.h"

struct http2_server {
    struct http2_session session;
    const struct http_server_calls *calls;
    void *owner;
    int failure; /* as the session gave it, once it has ended */
};

/* As for HTTP/1.1, except that no exchange can be taken over. Stop it also after a failure. */
MUST_CHECK int http2_server_start(struct http2_server *server, struct stream *stream,
                                  const struct http_server_calls *calls, void *owner);
void http2_server_stop(struct http2_server *server);

/* Of each link in the session's `streams`. */
struct exchange *http2_server_exchange(struct list *link);
