/* An index that may be compressed, as pieces of plain text. It is no bomb for time or memory. */
#pragma once

#include "pkgcache/index/flow.h"

/* Whether that much could honestly come from so few bytes. Real indexes shrink up to about 30
 * times. */
static inline bool unpacking_is_plausible(uint64_t packed, uint64_t plain)
{
    return plain <= 16 * MIB + 200 * packed;
}

/* The last piece is empty. */
MUST_CHECK int unpacking_run(struct source *source, piece_handler *handler, void *context,
                             struct error *error);
