/* Writes an image's apt sources.list. */
#pragma once

#include "lib/base/buffer.h"
#include "lib/config/config.h"

enum sources_reader {
    SOURCES_FOR_BUILDER, /* the URLs as the config has them */
    SOURCES_FOR_GUEST,   /* their http:// forms, at which the package cache answers */
};

/* Appends the mirror, and the archives that carry its updates. The config must name a mirror. */
MUST_CHECK int sources_format(const struct config *config, enum sources_reader reader,
                              struct buffer *list, struct error *error);
