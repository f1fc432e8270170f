/*
 * Joins a call to one end of a socket pair, with back-pressure both ways. The other end is for a
 * process that reads the request's body or writes the response's.
 */
#pragma once

#include "control/api/server/call.h"
#include "lib/net/stream.h"

#define JSON_LINES "application/jsonl"

struct conduit {
    struct call *call;
    const char *type; /* of the response */
    /* Is to consume what it can of `download`. Called after each read. */
    void (*arrived)(struct conduit *conduit);
    struct stream stream;
    struct buffer upload, download;
    bool is_uploading; /* until then its side is not shut down */
    bool is_blocked, has_ended;
    bool is_done;        /* for the route's own use */
    struct list waiters; /* only so that the call has a deadline */
};

/* Makes it the call's `state`, and returns the other end. If it fails, it fails the call too. */
MUST_CHECK int conduit_open(struct call *call, const char *type, bool is_uploading,
                            void (*arrived)(struct conduit *conduit));

/* Each first sends the head, unless that has been done. */
void conduit_send(struct conduit *conduit, struct slice bytes);
void conduit_finish(struct conduit *conduit);
