/*
 * Connects a call to one end of a socket pair, with back-pressure in both directions. The other end
 * goes to a process that reads the request's body or writes the response's body.
 */
#pragma once

#include "control/api/server/call.h"
#include "lib/net/stream.h"

struct stream_proxy {
    struct api_call *call;
    const char *type; /* the response's Content-Type */
    /* Called after each read, to consume as much of `download` as it can. */
    void (*on_data)(struct stream_proxy *proxy);
    struct stream stream;
    struct buffer upload, download;
    bool is_uploading;   /* the write side is shut down once this is false */
    bool is_blocked;     /* the client is not taking the response fast enough */
    bool has_ended;      /* the other process has closed its end */
    bool is_confirmed;   /* for the handler: the keeper has replied with success */
    struct list waiters; /* never resumed; a call waits here only to have a deadline */
};

/* Makes a proxy the call's `state`, and returns the other end. A failure also fails the call. */
MUST_CHECK int stream_proxy_open(struct api_call *call, const char *type, bool is_uploading,
                                 void (*on_data)(struct stream_proxy *proxy));

/* Both send the response's head first, unless that has been done. */
void stream_proxy_send(struct stream_proxy *proxy, struct slice bytes);
void stream_proxy_finish(struct stream_proxy *proxy);
