/*
 * Searches a compressed response for the request's secrets, for scrub.c.
 *
 * The body is decoded only to be searched. While it is clean, the client gets the origin's own
 * bytes, so that its length and checksums hold. A body that has an echo must be scrubbed and
 * compressed again from its start, so the head is held back for a while. An echo that comes later
 * ends the response. A stream, which has no length or checksum to keep, is compressed again from
 * the start instead.
 */
#pragma once

#include "lib/http/coding.h"
#include "proxyd/http/filters/filter.h"

/* How long and for how much of a body a head is held, so that an echo can still change it. */
#define SCRUB_HOLD_MAX MIB

enum {
    SCRUB_HOLD_MS = 2000,
    SCRUB_FLUSH_MS = 200, /* how long to wait for the rest of what may be the start of a secret */
};

struct compressed_body;

/* Holds the response's head. Returns NULL if there is no memory. */
struct compressed_body *compressed_body_new(struct filter_request *request,
                                            const struct http_head *response,
                                            enum content_coding coding);
/* Accepts NULL. */
void compressed_body_free(struct compressed_body *body);

/* A filter's `response_data`. Its state is the struct compressed_body. */
filter_transform compressed_body_transform;

/* For a response whose body has been changed. Clients would refuse it for its old checksum. */
void remove_checksums(struct http_fields *fields);
