/*
 * Serves HTTP/1.1 or HTTP/2 to one client. Each request is evaluated by itself, and then goes to an
 * origin (forward.h), to the package cache, to the info endpoint, or is refused.
 */
#pragma once

#include "proxyd/core/downstream.h"
#include "proxyd/upstream/upstream.h"

struct http_session;

struct http_session_calls {
    /*
     * The policy allows a CONNECT to what is now the client's target. Call
     * http_session_answer_connect(), now or later, and do not free the session within this call.
     */
    void (*connect_requested)(void *owner, const struct decision *decision);
    /* One of these two is the last call, and the owner then frees the session. */
    void (*connect_established)(void *owner); /* what followed the request is in `pending` */
    void (*ended)(void *owner, enum reason reason);
};

/* Borrows the client. Returns NULL if there is no memory. */
struct http_session *http_session_new(struct downstream *client,
                                      const struct http_session_calls *calls, void *owner);

/* Takes an open connection to the client's target, for requests to use. */
void http_session_adopt(struct http_session *session, struct upstream_connection *upstream);

/* Takes over the client's events and its `pending` bytes. Free the session if this fails. */
MUST_CHECK int http_session_start(struct http_session *session);

/* Sends 200 if `reason` is REASON_NONE. After any other answer, the session goes on serving. */
void http_session_answer_connect(struct http_session *session, enum reason reason);

/* Restarts the client's idle time. */
void http_session_keep_alive(struct http_session *session, uint64_t now_ms);

/* Calls `ended` if the client has been silent for too long. */
void http_session_sweep(struct http_session *session, uint64_t now_ms);

/* Aborts the requests that the current policy denies. Returns false if the session must end. */
bool http_session_recheck(struct http_session *session);

/* Closes the session's upstream connections with `reason`. Accepts NULL. */
void http_session_free(struct http_session *session, enum reason reason);
