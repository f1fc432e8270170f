/*
 * Joins a call to one end of a socket pair, with back-pressure both ways. The other end is for a
 * process that reads the request's body or writes the response's.
 */
#pragma once

#include "control/api/server/call.h"
#include "lib/net/stream.h"

#define JSON_LINES "application/jsonl"

struct stream_proxy {
    struct api_call *call;
    const char *type; /* of the response */
    /* Is to consume what it can of `download`. Called after each read. */
    void (*on_data)(struct stream_proxy *proxy);
    struct stream stream;
    struct buffer upload, download;
    bool is_uploading; /* until then its side is not shut down */
    bool is_blocked, has_ended;
    bool is_done;        /* for the route's own use */
    struct list waiters; /* only so that the call has a deadline */
};

/* Makes it the call's `state`, and returns the other end. If it fails, it fails the call too. */
MUST_CHECK int stream_proxy_open(struct api_call *call, const char *type, bool is_uploading,
                                 void (*on_data)(struct stream_proxy *proxy));

/* Each first sends the head, unless that has been done. */
void stream_proxy_send(struct stream_proxy *proxy, struct slice bytes);
void stream_proxy_finish(struct stream_proxy *proxy);
