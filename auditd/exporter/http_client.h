/* A sink's HTTP client: its proxy, what it trusts, and its time limits. */
#pragma once

#include "auditd/exporter/sink.h"
#include "lib/http/easy.h"

struct sink_http_client {
    CURL *handle;
    struct curl_slist *headers;
    char curl_error[CURL_ERROR_SIZE];

    /* Of the last answer. */
    long status;
    uint64_t retry_after_ms;
    struct buffer response; /* the start of its body */
};

/* The sink's own, made on first use, and with no headers yet. NULL if memory has run out. */
struct sink_http_client *sink_http_prepare(struct export_sink *sink);

/* POSTs the body, unless the handle says otherwise. Fails with -EMSGSIZE on a 413. */
MUST_CHECK int sink_http_send(struct sink_http_client *client, const char *url, struct slice body,
                              struct error *error);
