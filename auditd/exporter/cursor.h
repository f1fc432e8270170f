/* How far an exporter has got, in a file that is replaced whole. */
#pragma once

#include "lib/base/digest.h"
#include "lib/base/error.h"

struct export_cursor {
    uint64_t seq;       /* of the last record that has arrived; 0 before the first */
    struct digest hash; /* of its line, which tells whether this is still the same log */
};

/* With no sound file it is the start of the log: too much is better than too little. */
struct export_cursor export_cursor_load(int directory, const char *name);
MUST_CHECK int export_cursor_store(int directory, const char *name,
                                   const struct export_cursor *cursor, struct error *error);
