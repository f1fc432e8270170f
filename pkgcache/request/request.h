/*
 * The life of one request for a registry's file, from a guest or from `postern cache warm`.
 * handler.h has the part of the interface that ecosystems use.
 */
#pragma once

#include "pkgcache/request/handler.h"

enum awaiting {
    AWAITING_PART,    /* a file that the handler cannot continue without */
    AWAITING_RENEWAL, /* a document of which the store has an older version */
    AWAITING_ANSWER,  /* the file to be served */
};

/* The result of one run of the handler. */
struct result {
    struct error error;
    struct object object;
    struct slice text; /* served instead of an object; owned, on the heap */
    const char *type;
    uint64_t modified_us;
    bool is_index;

    char purl[PURL_MAX]; /* empty unless the request is for a package */
    enum package_part part;
    struct package_decision decision;

    struct verdict_validity validity;
};

struct request {
    struct table_entry entry;
    struct request_key {
        uint64_t serial, asker;
    } key;
    struct pkgcache *cache;
    struct customer *customer; /* NULL for a warm request */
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

/* Handles every message from proxyd, and the closing of its channel. */
void requests_handle(struct pkgcache *cache, struct peer *from, const struct message *message);

/* Cancels the requests of a sandbox that is being removed. */
void requests_cancel_for(struct pkgcache *cache, const struct customer *customer);

struct warming {
    char registry[REGISTRY_WORD_MAX];
    struct pin pin;
    struct request *request; /* NULL once the request has finished */
    /* May be called before request_warm() returns. */
    void (*done)(struct warming *warming, const struct error *error);
};

void request_warm(struct pkgcache *cache, struct warming *warming);
/* Cancels the request, if it is still running, without calling `done`. */
void request_stop_warming(struct warming *warming);

/*
 * For the other files of this folder. Returns the job's outcome if the job has already run for this
 * request. Otherwise starts waiting for the job, and returns -EAGAIN.
 */
MUST_CHECK int request_fulfil(const struct wanted *wanted, const struct order *order,
                              enum awaiting awaiting);
/*
 * As request_run_job(), for a caller that has just found the file missing from the store. If the
 * job has already succeeded, the file was evicted since, and the request is refused.
 */
MUST_CHECK int request_await(const struct wanted *wanted, const struct order *order,
                             enum awaiting awaiting);

/*
 * Builds the context in which the sandbox's package rules are evaluated, with the advisories of one
 * feed. Returns -EAGAIN while that feed loads.
 */
MUST_CHECK int request_convene(const struct wanted *wanted, unsigned feed,
                               struct package_judge *judge);
