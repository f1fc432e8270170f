/*
 * The bucket that gateways share (`cache.s3`), behind each one's own store. A job asks it first for
 * a file whose hash it knows, and for any other only when the registry has failed. So while the
 * registry is up, the bucket can change no byte that a guest gets, only how old a file counts as.
 * What the store has from elsewhere is sent there afterwards (outbox.c), and nothing waits for
 * that.
 */
#pragma once

#include "lib/base/loop.h"
#include "pkgcache/store.h"

struct pkgcache;
struct transfer;

enum fleet_way {
    FLEET_READING,
    FLEET_WRITING,
    FLEET_WAYS,
};

struct fleet {
    uint64_t down_until_ms[FLEET_WAYS]; /* 0 while all is well */

    /* outbox.c */
    struct timer sending;
    size_t upload_count;
    char last_sent[KEY_MAX];
    bool has_ended_pass;
};

bool fleet_exists(const struct pkgcache *cache);
/* With no signing key, it gives only files whose hash is known, and nothing about them. */
bool fleet_is_trusted(const struct pkgcache *cache);
/* After a failure the bucket is left alone for a while, so that an outage delays few requests. */
bool fleet_is_up(const struct pkgcache *cache, enum fleet_way way);

/* Aims a transfer at the parcel for this key. */
void fleet_address(struct pkgcache *cache, const char *key, struct transfer *transfer);
/* Learns from a finished one how the bucket is doing. */
void fleet_note_outcome(const struct transfer *transfer);
