/* Decompresses an index piece by piece, with limits that stop a decompression bomb. */
#pragma once

#include "pkgcache/index/source_sink.h"

/* Whether the ratio is believable. Real indexes compress by a factor of about 30 at most. */
static inline bool decompress_ratio_is_plausible(uint64_t compressed, uint64_t plain)
{
    return plain <= 16 * MIB + 200 * compressed;
}

/* Passes each piece of plain text to `handler`, and finally an empty piece. */
MUST_CHECK int decompress_source(struct index_source *source, piece_handler *handler, void *context,
                                 struct error *error);
