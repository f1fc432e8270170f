/* Why a transfer, a job or a request has failed, as the guest will be told. */
#pragma once

#include "lib/ipc/message.h"

struct failure {
    enum reason reason; /* REASON_NONE for success */
    char detail[sizeof(((struct package_answer_message *)0)->detail)];
};

static inline bool failure_is_upstreams(const struct failure *failure)
{
    return failure->reason == REASON_REGISTRY_UNAVAILABLE ||
           failure->reason == REASON_UPSTREAM_PROXY_FAILED;
}

/* The detail is made printable, and cut to fit. */
void failure_set(struct failure *failure, enum reason reason, const char *format, ...)
    PRINTF_LIKE(3, 4);
