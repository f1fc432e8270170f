/* Runs a transform in memory, for unit tests and fuzzers. */
#pragma once

#include "pkgcache/index/catalog.h"

/* Leaves the result in `out`, which the caller frees. */
static inline int transform_in_memory(transform_function *function, enum ecosystem ecosystem,
                                      const char *name, struct slice source, struct buffer *out)
{
    struct transform transform;

    transform_init(&transform, function);
    transform.ecosystem = ecosystem;
    transform.source.bytes = source;
    TEXT_COPY(transform.name, slice_of(name));

    int status = function(&transform, &(struct error){0});
    *out = transform.out.text;
    keyed_free(&transform.writer);
    return status;
}
