/*
 * One GET or HEAD to a registry, with its redirects. Nothing from the guest's request is sent. Each
 * hop is resolved by dnsd, checked by the address filter, and recorded before it is made. The hosts
 * that the config names for the registry may be private, because the operator chose them; any other
 * host must be public. Credentials go only to the scheme, host and port of the registry's own URL,
 * and to the token service that this names (see token.h).
 *
 * A transfer can also be one GET or PUT to the S3 bucket. That follows no redirect, and has shorter
 * timeouts.
 */
#pragma once

#include "pkgcache/http/error.h"
#include "pkgcache/http/transfer_pool.h"
#include "pkgcache/pkgcache.h"

struct cache_transfer;

struct transfer_callbacks {
    /*
     * Gets each piece of a 200 response's body, and sets the transfer's `error` to abort. May be
     * NULL.
     */
    void (*data)(struct cache_transfer *transfer, struct slice bytes);
    /* The last callback. Never called from within transfer_start(). */
    void (*done)(struct cache_transfer *transfer);
};

struct fetch_options {
    const char *accept; /* the Accept header: a string literal, or NULL */
    bool may_compress;  /* accept gzip; only for files that are never compressed themselves */
    bool head_only;
    bool in_bucket;
};

/* The body of a PUT: `head`, followed by the contents of `file`. */
struct transfer_body {
    struct slice head; /* empty unless the request is a PUT */
    int file;
    uint64_t file_size, sent;
    char md5[32]; /* of both, in base64 */
};

struct cache_transfer {
    /* The owner sets these. If `error` is already set, transfer_start() only reports it. */
    struct pkgcache *cache;
    const struct transfer_callbacks *callbacks;
    struct fetch_context fetch_context;
    char url[2 * URL_MAX]; /* updated at each redirect */
    struct fetch_options options;
    struct transfer_body body;
    /* These make the request conditional, and are replaced by the response's values. */
    char etag[128], last_modified[40];
    uint64_t resume_from; /* the `data` callback gets the body from this offset on */

    struct error error;
    struct upstream_status upstream;
    bool was_cut_off;    /* the connection failed in the middle of a good response */
    bool unchanged;      /* the server answered 304 */
    uint64_t length;     /* Content-Length, or 0; set when the body starts */
    uint64_t max_age_ms; /* from Cache-Control, or UINT64_MAX */

    struct url hop;
    unsigned redirects;
    uint64_t delivered;
    struct token_fetch *token_fetch; /* while the transfer is at the token service */
    bool has_fetched_token;
    struct resolver_wait wait;
    struct resolution allowed; /* the addresses to dial: the host's, or the upstream proxy's */
    bool by_proxy;
    struct timer done_timer;
    int ticket;
    CURL *handle;
    struct curl_slist *headers, *addresses;
    char curl_error[CURL_ERROR_SIZE];
    char error_page[KIB]; /* the start of the body, if the status is not 200 */
};

void transfer_start(struct cache_transfer *transfer);

/* Parses an HTTP date into microseconds since 1970. Returns 0 if the date is invalid. */
uint64_t transfer_parse_date(struct slice text);

/* Pass this to transfer_pool_open(). */
transfer_pool_handler transfer_on_handle_done;
