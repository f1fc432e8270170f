/*
 * One GET from a registry, with its redirects. Nothing of the guest's request is in it but the
 * file's path. Each hop is resolved by dnsd, checked by the guard and recorded before it is made.
 * The registry's own host may be private, since the operator chose it; any other must be public.
 */
#pragma once

#include "pkgcache/pkgcache.h"

struct transfer;

struct transfer_calls {
    /* A piece of a 200's body. To stop, it sets the transfer's `failure`. */
    void (*data)(struct transfer *transfer, struct slice bytes);
    /* The last call, and never from within transfer_start(). */
    void (*done)(struct transfer *transfer);
};

struct transfer {
    /* Set by the owner. With validators the GET is conditional, and they are replaced. */
    struct pkgcache *cache;
    const struct transfer_calls *calls;
    struct errand errand;
    char url[2 * URL_MAX];
    struct entry *validators;

    struct failure failure;
    bool unchanged; /* upstream said 304 */

    struct authority registry_host;
    struct url hop;
    unsigned redirects;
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

void failure_set(struct failure *failure, enum reason reason, const char *format, ...)
    PRINTF_LIKE(3, 4);

/* For client_open(). */
client_handler transfer_note_done;
