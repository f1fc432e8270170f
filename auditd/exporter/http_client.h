/* The blocking HTTP client of a sink: a libcurl handle with the sink's proxy, TLS and timeouts. */
#pragma once

#include "auditd/exporter/sink.h"
#include "lib/http/libcurl.h"

struct sink_http_client {
    CURL *handle;
    struct curl_slist *headers;
    char curl_error[CURL_ERROR_SIZE];

    /* From the last response. */
    long status;
    uint64_t retry_after_ms;
    struct buffer response; /* the start of the body */
};

/*
 * Returns the sink's client, reset for a new request. The sink owns the client, which is created on
 * first use. NULL if out of memory.
 */
struct sink_http_client *sink_http_prepare(struct export_sink *sink);

/* POSTs the body, unless the handle has another method set. Fails with -EMSGSIZE on a 413. */
MUST_CHECK int sink_http_send(struct sink_http_client *client, const char *url, struct slice body,
                              struct error *error);
