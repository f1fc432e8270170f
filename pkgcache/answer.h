/* Telling proxyd what a guest's request has come to, and recording that. */
#pragma once

#include "pkgcache/request.h"

/* The request's result, whatever it is. The record comes before the last byte. */
void answer_whole(struct request *request);

/* What has arrived of a slow download, less its tail. After a failure, conclude the request. */
MUST_CHECK int answer_part(struct request *request);

/* Whether what would be sent of a file of this size is within max_total_size. */
bool answer_fits_total(const struct request *request, uint64_t size);
