/* One request for a registry's file: a guest's, or the operator's to warm the cache. ecosystem.h
 * has the other side of it. */
#pragma once

#include "pkgcache/ecosystem.h"

enum awaiting {
    AWAITING_PART,    /* something that it cannot do without */
    AWAITING_RENEWAL, /* a document of which the store has an older version */
    AWAITING_ANSWER,  /* the very file to serve */
};

/* What one run of the ecosystem comes to. */
struct result {
    struct failure failure;
    struct object object;
    struct slice text; /* in place of an object; on the heap */
    const char *type;
    uint64_t modified_us;
    bool is_index;

    char purl[PURL_MAX]; /* empty unless it is for a package */
    enum package_part part;
    struct package_decision decision;

    bool is_confirmed; /* the file's entry was, so that no index had to be read */
    /* Until when the same package rules give the same result. 0 if it rests on more than those. */
    uint64_t stands_until_us;
};

struct request {
    struct table_entry entry;
    struct request_key {
        uint64_t serial, asker;
    } key;
    struct pkgcache *cache;
    struct customer *customer; /* NULL for one that warms */
    struct package_ask_message ask;
    struct errand errand;
    struct package_demands demands;
    struct warming *warming;

    struct job_wait wait;
    enum awaiting awaiting;
    struct location awaited;
    struct timer timer;
    uint64_t began_ms;
    struct list outcomes;
    size_t wait_count;

    struct result result;
    bool missed, streaming, is_charged;
    uint64_t released;
    struct file_identity {
        uint64_t device, inode;
    } streamed;
};

/* Takes every message whose sender is proxyd. */
void requests_handle(struct pkgcache *cache, struct peer *from, const struct message *message);

/* For a sandbox that is going. */
void requests_cancel_for(struct pkgcache *cache, const struct customer *customer);

struct warming {
    char registry[REGISTRY_WORD_MAX];
    struct pin pin;
    struct request *request; /* while it goes on */
    /* May be called before request_warm() returns. */
    void (*done)(struct warming *warming, const struct failure *failure);
};

void request_warm(struct pkgcache *cache, struct warming *warming);
/* `done` is not called. */
void request_stop_warming(struct warming *warming);

/* For needs.c, views.c and artifact.c: returns 0 if the order has been carried out for this request
 * already, and otherwise waits for that. */
MUST_CHECK int request_fulfil(const struct wanted *wanted, const struct order *order,
                              enum awaiting awaiting);
/* The same where the caller has found the store lacking, so that success means an eviction. */
MUST_CHECK int request_await(const struct wanted *wanted, const struct order *order,
                             enum awaiting awaiting);

/* Fills in all that the sandbox's rules depend on for one feed. It may wait for that to load. */
MUST_CHECK int request_convene(const struct wanted *wanted, enum feed feed,
                               struct package_judge *judge);
