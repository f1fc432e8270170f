/* Sends a request's result to proxyd, and writes the package record. */
#pragma once

#include "pkgcache/request/request.h"

/*
 * Sends the final result, a file or a refusal. The record is written before the last byte leaves.
 */
void answer_send_final(struct cache_request *request);

/*
 * Lets proxyd send the part of a slow download that has arrived, except for its tail. On failure
 * the request's error is set, and the caller must finish the request.
 */
MUST_CHECK int answer_send_partial(struct cache_request *request);

/* Whether sending a file of this size keeps the sandbox within max_total_size. */
bool answer_fits_total(const struct cache_request *request, uint64_t size);
