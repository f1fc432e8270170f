/* Getting one file into the store, once, for all who wait for it. */
#pragma once

#include "pkgcache/transfer.h"

/* Makes one file from another, on the helper thread. */
typedef int job_deriver(struct slice source, struct buffer *out, struct error *error);

struct order {
    const char *key;               /* the URL to fetch, or the name of what is derived */
    const struct object *expected; /* NULL for a document, which changes under its URL */
    const char *purl;              /* of a package */
    job_deriver *derive;           /* from `expected`, which is in the store */
};

struct job;

struct job_wait {
    struct list link;
    struct job *job; /* NULL while it waits for nothing */
    /* On success the store has an entry for the key, unless an index of known digest was fetched.
     */
    void (*done)(struct job_wait *wait, const struct failure *failure);
};

/* Joins the job for this order, or starts it. `done` is called later, from the loop. */
MUST_CHECK int job_await(struct pkgcache *cache, const struct order *order,
                         const struct errand *errand, struct job_wait *wait);
/* A transfer that has begun goes on, so that a client which times out and retries gets further. */
void job_leave(struct job_wait *wait);

/* How much of an expected file has arrived, unverified. */
uint64_t job_received(const struct job *job);
/* Opens that to read. */
MUST_CHECK int job_peek(const struct job *job);
