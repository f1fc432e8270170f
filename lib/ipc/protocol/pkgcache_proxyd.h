/*
 * Messages between proxyd and pkgcache. proxyd passes on a guest's request for a registry's
 * file. It may cache the verdict, and serve the same file again without asking.
 */
#pragma once

#include "lib/base/digest.h"
#include "lib/config/config.h"
#include "lib/ipc/protocol/role.h"
#include "lib/policy/eval/decide.h"

#define PKGCACHE_PROXYD_MESSAGES(MESSAGE)                                                          \
    MESSAGE(MESSAGE_PACKAGE_REQUEST, FROM_PROXYD, package_request)                                 \
    MESSAGE(MESSAGE_PACKAGE_CANCEL, FROM_PROXYD, serial)                                           \
    /* Descriptor: the file, in the first answer that is not a refusal. */                         \
    MESSAGE(MESSAGE_PACKAGE_ANSWER, FROM_PKGCACHE, package_answer)                                 \
    /*                                                                                             \
     * Lists the files that proxyd has served from cached verdicts, so that the store keeps        \
     * them.                                                                                       \
     */                                                                                            \
    MESSAGE(MESSAGE_CACHE_HITS, FROM_PROXYD, cache_hits)                                           \
    /* proxyd must drop all cached verdicts, and then answer with the same serial. */              \
    MESSAGE(MESSAGE_VERDICTS_INVALIDATE, FROM_PKGCACHE, serial)                                    \
    MESSAGE(MESSAGE_VERDICTS_INVALIDATED, FROM_PROXYD, serial)

enum {
    CACHE_HITS_MAX = 64
};

struct package_request_message {
    uint64_t serial, flow;
    struct handle handle;
    uint8_t is_secure, is_head, wants_json;
    uint8_t hides_refusals; /* the guest's client would not show why an index was refused */
    char range[48];         /* the Range header, if proxyd is sure to honour it */
    char authority[sizeof(struct authority_text)];
    char path[REGISTRY_URL_MAX + PACKAGE_PATH_MAX]; /* decoded, with no query */
};

/* For which sandboxes, and for how long, proxyd may reuse an answer. */
struct verdict_scope {
    uint64_t since_us, until_us; /* both 0 if the answer must not be cached */
    struct package_policy_key policy_key;
    uint8_t is_metadata;
    char registry[REGISTRY_WORD_MAX];
};

struct package_answer_message {
    uint64_t serial;
    uint32_t reason;      /* enum reason; anything but REASON_NONE ends the request */
    uint32_t is_complete; /* if 0, more answers follow */
    uint32_t is_index;    /* an index may change, unlike a package's file */
    uint64_t size;        /* may be 0, for unknown, until the last answer */
    uint64_t released;    /* how many bytes proxyd may send so far */
    struct digest digest;
    char content_type[48];
    char last_modified[32], etag[32]; /* each may be empty */
    char purl[200];                   /* set for a refusal, and for an answer that may be cached */
    char detail[160];                 /* of a refusal */
    struct verdict_scope scope;
};

struct cache_hits_message {
    uint32_t count;
    struct digest files[CACHE_HITS_MAX]; /* in order of use */
};
