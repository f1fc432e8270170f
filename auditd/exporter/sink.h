/* One kind of destination. Its calls block the feed's thread; only stdout has no time limit. */
#pragma once

#include <openssl/types.h>

#include "lib/audit/line.h"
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
    SSL_CTX *tls; /* what to trust, and which certificate to show; or NULL */
    void *state;

    /* Of the last batch. */
    uint64_t retry_after_ms; /* that the receiver has asked for; or 0 */
    uint64_t rejected;       /* records of one that was otherwise taken */
    char rejection[200];     /* the receiver's words on those */
};

struct export_sink_ops {
    /* `body` is the record as it is to be sent: JSON with no line end. */
    void (*add)(const struct export_sink *sink, const struct line *line, struct slice body,
                struct buffer *batch);
    /* Fails with -EMSGSIZE if a smaller batch might be taken, or -EBADMSG if some of it might. */
    int (*send)(struct export_sink *sink, struct slice batch, struct error *error);
    /*
     * NULL where sending proves that the batch has arrived. Otherwise this proves it of all that
     * was sent since it, or a failure, last ended the connection.
     */
    int (*confirm)(struct export_sink *sink, struct error *error);
    /* May be NULL. If it works, a record that is refused on its own is at fault, and is left out.
     */
    bool (*probe_receiver)(struct export_sink *sink);
    /* A segment has been closed. A sink that has this gets its batches one thing at a time. */
    void (*add_segment)(uint64_t first_seq, struct buffer *batch);
};

extern const struct export_sink_ops otlp_sink, syslog_sink, webhook_sink, stdout_sink, s3_sink;

void sink_add_line(const struct export_sink *sink, const struct line *line, struct slice body,
                   struct buffer *batch);

/* Reads the files that the settings name, so call it before the process is confined. */
MUST_CHECK int sink_prepare_tls(struct export_sink *sink, const struct buffer *system_roots,
                                struct error *error);
