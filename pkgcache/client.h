/* libcurl on the event loop, trusting roots that were read before the process was confined. */
#pragma once

#include <curl/curl.h>
#include <openssl/types.h>

#include "lib/base/buffer.h"
#include "lib/base/error.h"
#include "lib/base/loop.h"

/* Gets the handle's CURLOPT_PRIVATE, once libcurl has let go of the handle. */
typedef void client_handler(void *owner, CURLcode result);

struct client {
    CURLM *multi;
    struct event_base *loop;
    struct timer timer;
    client_handler *done;
    struct buffer roots;
    X509_STORE *store; /* of those, made on first use */
};

/* `extra_roots` is a path, or empty. */
MUST_CHECK int client_open(struct client *client, struct event_base *loop, const char *extra_roots,
                           client_handler *done, struct error *error);

/* A handle that uses no proxy, follows no redirect and speaks HTTP alone, or NULL. */
CURL *client_new_handle(struct client *client, void *owner);
MUST_CHECK int client_start(struct client *client, CURL *handle);
/* Stops it if need be. Not from one of libcurl's own callbacks. */
void client_free_handle(struct client *client, CURL **handle);
