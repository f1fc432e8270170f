/*
 * Helpers for the `struct error` of a transfer, a job or a request. These finish asynchronously, so
 * each holds its error, and the reason REASON_NONE means that it has not failed.
 */
#pragma once

#include "lib/audit/reason.h"
#include "lib/base/error.h"

/* A registry's own refusal, which is passed on to the guest. Zeroed if there is none. */
struct upstream_status {
    unsigned code;
    uint64_t retry_at_us; /* from Retry-After, or 0 */
};

/* Whether the registry, the bucket or the upstream proxy could not be reached or misbehaved. */
static inline bool error_is_upstream(const struct error *error)
{
    return error->reason == REASON_REGISTRY_UNAVAILABLE ||
           error->reason == REASON_UPSTREAM_PROXY_FAILED;
}

/*
 * Sets the reason and the text. The text may quote a registry and is shown to guests, so it is made
 * printable, and is cut to fit in an answer to proxyd.
 */
void error_set_printable(struct error *error, enum reason reason, const char *format, ...)
    PRINTF_LIKE(3, 4);
