/* A flow's records. A contact with an origin runs from its `connect` record to its `close`. */
#pragma once

#include "lib/http/head.h"
#include "proxyd/connection.h"

/* Before the first SYN, which may not be sent if this fails. It reserves room for `close`. */
MUST_CHECK int contact_open(struct flow *flow, const struct decision *decision);

/* Closes the origin's connection, with a reset for any reason but REASON_NONE. */
void contact_close(struct flow *flow, enum reason reason);

/* Raises an alert if its sandbox has sent much of late. */
void contact_watch_upload(const struct flow *flow);

/* `resolved` is the address at fault, if it is not the one that the guest dialled; or NULL. */
void contact_record_denial(const struct flow *flow, const struct authority *target,
                           const struct decision *decision, const struct address *resolved);

/* Makes the `http` record of a request, all but its status. */
void contact_describe_request(const struct flow *flow, const struct authority *target,
                              const struct decision *decision, const struct http_head *request,
                              struct record *record);

void contact_record_refused_request(const struct flow *flow, const struct authority *target,
                                    const struct decision *decision,
                                    const struct http_head *request);

/* For an origin whose stream has failed with -EDQUOT. */
static inline enum reason contact_spent_reason(const struct flow *flow)
{
    return flow->origin.metering.spent == WATCH_WRITE ? REASON_UPLOAD_LIMIT : REASON_DOWNLOAD_LIMIT;
}

static inline struct recorder *flow_recorder(const struct flow *flow)
{
    return &flow_proxy(flow)->worker.recorder;
}
