/* Verdicts, and the reason codes that the log, the API and refusals share. */
#pragma once

#include "lib/base/slice.h"

enum verdict {
    VERDICT_DENY,
    VERDICT_ALLOW,
    VERDICT_WOULD_DENY, /* let through, in observe mode */
    VERDICT_COUNT,
};

/* Rings on disk hold these numbers: add at the end. docs/records.md lists every one. */
enum reason {
    REASON_NONE,
    REASON_NOT_ALLOWED,
    REASON_DENIED_BY_RULE,
    REASON_PRIVATE_ADDRESS,
    REASON_SPECIAL_ADDRESS,
    REASON_NAME_REQUIRED,
    REASON_NAME_MISMATCH,
    REASON_BAD_NAME,
    REASON_BAD_REQUEST,
    REASON_BAD_HELLO,
    REASON_HEAD_TOO_LARGE,
    REASON_PROTOCOL_NOT_ALLOWED,
    REASON_SPOOFED_SOURCE,
    REASON_BAD_FRAME,
    REASON_CONNECTION_LIMIT,
    REASON_BUSY,
    REASON_LOG_FULL,
    REASON_POLICY_CHANGED,
    REASON_SANDBOX_GONE,
    REASON_NO_SUCH_HOST,
    REASON_DNS_FAILED,
    REASON_CONNECT_REFUSED,
    REASON_CONNECT_FAILED,
    REASON_CONNECT_TIMEOUT,
    REASON_BAD_RESPONSE,
    REASON_CONNECTION_RESET,
    REASON_IDLE_TIMEOUT,
    REASON_GATEWAY_STOPPED,
    REASON_REGISTRY_NOT_ALLOWED,
    REASON_REGISTRY_GOVERNED,
    REASON_REGISTRY_READ_ONLY,
    REASON_REGISTRY_UNAVAILABLE,
    REASON_NOT_IN_REGISTRY,
    REASON_HASH_MISMATCH,
    REASON_FILE_TOO_LARGE,
    REASON_CACHE_FAILED,
    REASON_RULES_CHANGED,
    REASON_WORKER_RESTARTED,
    REASON_BAD_RECORD,
    REASON_TORN_RECORD,
    REASON_BAD_POLICY,
    REASON_LINK_FAILED,
    REASON_LINK_LOST,
    REASON_VM_STOPPED,
    REASON_VM_FAILED,
    REASON_BAD_AGENT,
    REASON_DENIED_BY_CEILING,
    REASON_QUARANTINED,
    REASON_UPLOAD_LIMIT,
    REASON_DOWNLOAD_LIMIT,
    REASON_NAME_LIMIT,
    REASON_NAME_RATE,
    REASON_UNKNOWN_CLIENT,
    REASON_UPSTREAM_PROXY_FAILED,
    REASON_BAD_CONFIG,
    REASON_REQUEST_NOT_ALLOWED,
    REASON_AMBIGUOUS_REQUEST,
    REASON_CA_REJECTED,
    REASON_ORIGIN_CERTIFICATE,
    REASON_ORIGIN_TLS_FAILED,
    REASON_SECRET_UNAVAILABLE,
    REASON_RESPONSE_ENCODED,
    REASON_HTTP2_FLOOD,
    REASON_COUNT,
};

struct reason_facts {
    const char *code;
    const char *meaning;
    unsigned http_status;     /* of a refusal for this reason */
    const char *proxy_status; /* its error type in RFC 9209 */
};

const char *verdict_name(enum verdict verdict);

/* Never NULL: a number that is no reason gets the facts of REASON_NONE. */
const struct reason_facts *reason_describe(unsigned reason);
enum reason reason_find(struct slice code);
