/*
 * A sink is an exporter's destination: OTLP, syslog, a webhook, stdout or S3. Its operations block
 * the pipeline's thread, and all but stdout's have timeouts.
 */
#pragma once

#include <openssl/types.h>

#include "lib/audit/log/line.h"
#include "lib/config/config.h"

enum {
    SINK_CONNECT_TIMEOUT_MS = 10000,
    SINK_TIMEOUT_MS = 30000,
};

struct export_sink {
    const struct config *config;
    const struct exporter_settings *settings;
    const struct exporter_secrets *secrets;
    int log;
    SSL_CTX *tls; /* the trusted roots and the client certificate; NULL without TLS */
    void *state;

    /* What the receiver said about the last batch. */
    uint64_t retry_after_ms; /* from Retry-After, or 0 */
    uint64_t rejected;       /* records that it rejected from a batch that it accepted */
    char rejection[200];     /* its message about those records */
};

struct export_sink_ops {
    /* Appends a record to the batch. `body` is the JSON to send, with no newline. */
    void (*add)(const struct export_sink *sink, const struct line *line, struct slice body,
                struct buffer *batch);
    /* Fails with -EMSGSIZE if the batch was too large, or -EBADMSG if it may hold a bad record. */
    int (*send)(struct export_sink *sink, struct slice batch, struct error *error);
    /*
     * Confirms that the receiver has everything sent since the last confirmation or failure, and
     * closes the connection. NULL if a successful send() already proves delivery.
     */
    int (*confirm)(struct export_sink *sink, struct error *error);
    /*
     * Optional. Returns whether the receiver is healthy. If it is, a record that it refuses in a
     * batch of one is skipped.
     */
    bool (*probe_receiver)(struct export_sink *sink);
    /*
     * Optional. Appends a segment that has been closed. A sink that has this operation gets the
     * smallest possible batches.
     */
    void (*add_segment)(uint64_t first_seq, struct buffer *batch);
};

extern const struct export_sink_ops otlp_sink, syslog_sink, webhook_sink, stdout_sink, s3_sink;

/* An `add` operation for JSON Lines. */
void sink_add_line(const struct export_sink *sink, const struct line *line, struct slice body,
                   struct buffer *batch);

/* Reads the files that the settings name, so call it before the process is confined. */
MUST_CHECK int sink_prepare_tls(struct export_sink *sink, const struct buffer *system_roots,
                                struct error *error);
