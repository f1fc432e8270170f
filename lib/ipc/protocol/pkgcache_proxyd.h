/*
 * Messages between proxyd and pkgcache. proxyd passes on a guest's request for a registry's
 * file. It may cache the verdict, and serve the same file again without asking.
 */
#pragma once

#include "lib/base/digest.h"
#include "lib/config/config.h"
#include "lib/ipc/protocol/role.h"
#include "lib/package/purl.h"
#include "lib/policy/eval/decide.h"

#define PKGCACHE_PROXYD_MESSAGES(MESSAGE)                                                          \
    /* Descriptor: the body, if the request is a POST. */                                          \
    MESSAGE(MESSAGE_PACKAGE_REQUEST, FROM_PROXYD, package_request)                                 \
    /* About a package that a guest fetches from an ordinary host. */                              \
    MESSAGE(MESSAGE_MIRROR_CHECK, FROM_PROXYD, mirror_check)                                       \
    MESSAGE(MESSAGE_MIRROR_VERDICT, FROM_PKGCACHE, mirror_verdict)                                 \
    /* Cancels a request or a check, which share one series of numbers. */                         \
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
    uint8_t is_incidental;  /* a POST that the client sends on the side, as npm install's audit */
    uint8_t hides_refusals; /* the guest's client would not show why an index was refused */
    char range[48];         /* the Range header, if proxyd is sure to honour it */
    char authority[sizeof(struct authority_text)];
    char path[REGISTRY_URL_MAX + PACKAGE_PATH_MAX]; /* decoded, with no query */
    char query[320];                                /* as sent; empty if it is longer */
};

/* For which sandboxes, and for how long, proxyd may reuse an answer. */
struct verdict_scope {
    uint64_t since_us, until_us; /* both 0 if the answer must not be cached */
    struct package_policy_key policy_key;
    uint8_t part; /* enum package_part */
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
    uint32_t status; /* of a refusal, if that is the registry's own; otherwise 0 */
    uint32_t ignores_range;
    char content_type[64];
    char last_modified[32], etag[68]; /* each may be empty */
    char headers[160];                /* further lines of NAME:VALUE, also for a refusal */
    char purl[200];                   /* set for a refusal, and for an answer that may be cached */
    char detail[160];                 /* of a refusal */
    struct verdict_scope scope;
};

struct mirror_check_message {
    uint64_t serial, flow;
    struct handle handle;
    uint8_t is_head;
    char host[sizeof(struct authority_text)];
    struct layout_match match;
};

/* pkgcache has recorded a denial. proxyd records any other outcome, once it has seen the file. */
struct mirror_verdict_message {
    uint64_t serial;
    uint32_t verdict, reason; /* enum verdict, enum reason */
    uint32_t is_package;      /* 0 if the match was doubtful, and no rule denies it */
    uint32_t pinned_kinds;    /* the kinds of checksum to compare with the lockfiles' */
    uint32_t has_digest;      /* the verdict is about the registry's file, which has this digest */
    struct digest digest;
    char purl[PURL_MAX], detail[160];
};

struct cache_hits_message {
    uint32_t count;
    struct digest files[CACHE_HITS_MAX]; /* in order of use */
};
