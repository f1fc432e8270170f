/* An exporter's position in the log, stored in a file that is replaced atomically. */
#pragma once

#include "lib/base/digest.h"
#include "lib/base/error.h"

struct export_cursor {
    uint64_t seq;       /* of the last record that the receiver has; 0 before the first */
    struct digest hash; /* of that record's line, to detect that the log was replaced */
};

/*
 * Returns the start of the log if the file is missing or damaged: duplicates are better than gaps.
 */
struct export_cursor export_cursor_load(int directory, const char *name);
MUST_CHECK int export_cursor_store(int directory, const char *name,
                                   const struct export_cursor *cursor, struct error *error);
