/*
 * Runs libcurl's transfers on the event loop. The CA roots are read up front, because the process
 * cannot open them once it is confined.
 */
#pragma once

#include <curl/curl.h>
#include <openssl/types.h>

#include "lib/base/buffer.h"
#include "lib/base/error.h"
#include "lib/event/loop.h"

/* Called with a finished handle's `owner`, after the handle has left the pool. */
typedef void transfer_pool_handler(void *owner, CURLcode result);

struct transfer_pool {
    CURLM *multi;
    struct event_base *loop;
    struct timer timer;
    transfer_pool_handler *done;
    struct buffer roots;
    X509_STORE *store; /* built from `roots` on first use */
};

/* `extra_roots` is the path of a file with more CA certificates, or is empty. */
MUST_CHECK int transfer_pool_open(struct transfer_pool *pool, struct event_base *loop,
                                  const char *extra_roots, transfer_pool_handler *done,
                                  struct error *error);

/* Returns a handle that speaks only HTTP(S), with no proxy and no redirects; or NULL. */
CURL *transfer_pool_new_handle(struct transfer_pool *pool, void *owner);
MUST_CHECK int transfer_pool_start(struct transfer_pool *pool, CURL *handle);
/* Stops the transfer if it is running. Must not be called from a libcurl callback. */
void transfer_pool_free_handle(struct transfer_pool *pool, CURL **handle);
