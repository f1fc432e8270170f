/* Runs a transform in memory, for unit tests and fuzzers. */
#pragma once

#include "pkgcache/index/catalog.h"

/* Leaves the result in `out`, which the caller frees. */
static inline int derive_in_memory(deriver *derive, enum ecosystem ecosystem, const char *name,
                                   struct slice source, struct buffer *out)
{
    struct derivation derivation;

    derivation_init(&derivation, derive);
    derivation.ecosystem = ecosystem;
    derivation.source.whole = source;
    TEXT_COPY(derivation.name, slice_of(name));

    int status = derive(&derivation, &(struct error){0});
    *out = derivation.out.text;
    keyed_free(&derivation.writer);
    return status;
}
