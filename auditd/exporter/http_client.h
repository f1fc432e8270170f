/* A sink's HTTP client: its proxy, what it trusts, and its time limits. */
#pragma once

#include "auditd/exporter/sink.h"
#include "lib/http/easy.h"

struct web {
    CURL *handle;
    struct curl_slist *headers;
    char complaint[CURL_ERROR_SIZE];

    /* Of the last answer. */
    long status;
    uint64_t retry_after_ms;
    struct buffer answer; /* the start of its body */
};

/* The sink's own, made on first use, and with no headers yet. NULL if memory has run out. */
struct web *web_for(struct sink *sink);

/* POSTs the body, unless the handle says otherwise. Fails with -EMSGSIZE on a 413. */
MUST_CHECK int web_send(struct web *web, const char *url, struct slice body, struct error *error);
