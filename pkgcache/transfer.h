/*
 * One GET or HEAD to a registry, with its redirects. Nothing of the guest's request is in it. Each
 * hop is resolved by dnsd, checked by the guard and recorded before it is made. The hosts that the
 * config names for the registry may be private, since the operator chose them; any other must be
 * public. Credentials go only to the scheme, host and port of the registry's own URL.
 *
 * Or one GET or PUT for the fleet's bucket, which follows no redirect and is given less time.
 */
#pragma once

#include "pkgcache/pkgcache.h"

struct transfer;

struct transfer_calls {
    /* A piece of a 200's body. To stop, it sets the transfer's `failure`. May be NULL. */
    void (*data)(struct transfer *transfer, struct slice bytes);
    /* The last call, and never from within transfer_start(). */
    void (*done)(struct transfer *transfer);
};

struct manner {
    const char *accept; /* a literal, or NULL */
    bool may_compress;  /* on the way, which is only for what is never itself compressed */
    bool head_only;
    bool in_bucket;
};

/* What a PUT sends: some bytes, and then a file. */
struct transfer_body {
    struct slice head; /* empty for any other request */
    int file;
    uint64_t file_size, sent;
};

struct transfer {
    /* Set by the owner. One that starts with a failure only reports it. */
    struct pkgcache *cache;
    const struct transfer_calls *calls;
    struct errand errand;
    char url[2 * URL_MAX]; /* follows the redirects */
    struct manner manner;
    struct transfer_body body;
    char etag[128], last_modified[40]; /* make it conditional, and are replaced */

    struct failure failure;
    bool unchanged;      /* upstream said 304 */
    uint64_t length;     /* once data comes, if upstream has said */
    uint64_t max_age_ms; /* UINT64_MAX if it has not */

    struct url hop;
    unsigned redirects;
    uint64_t delivered;
    struct resolver_wait wait;
    struct resolution allowed; /* of the host, or else of the upstream proxy */
    bool by_proxy;
    struct timer ending;
    int ticket;
    CURL *handle;
    struct curl_slist *headers, *addresses;
    char curl_error[CURL_ERROR_SIZE];
};

void transfer_start(struct transfer *transfer);

/* An HTTP date, or 0. */
uint64_t transfer_parse_date(struct slice text);

/* For client_open(). */
client_handler transfer_note_done;
