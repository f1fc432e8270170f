/* Messages with which proxyd and pkgcache have dnsd resolve a name. See lib/worker/resolver.h. */
#pragma once

#include "lib/audit/record.h"
#include "lib/net/address.h"
#include "lib/net/hostname.h"

#define DNSD_WORKER_MESSAGES(MESSAGE)                                                              \
    MESSAGE(MESSAGE_RESOLVE, FROM_PROXYD | FROM_PKGCACHE, resolve)                                 \
    MESSAGE(MESSAGE_RESOLVED, FROM_DNSD, resolve)

enum {
    RESOLVED_ADDRESSES_MAX = 8
};

struct resolve_message {
    /* The query. */
    uint32_t ipv6;
    struct identity identity; /* the sandbox that needs the address */
    char name[HOSTNAME_LENGTH_MAX + 1];

    /* The answer. */
    uint32_t reason; /* enum reason */
    uint32_t ttl_ms, count;
    struct address addresses[RESOLVED_ADDRESSES_MAX];
};
