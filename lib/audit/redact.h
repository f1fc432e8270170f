/*
 * Hides credentials in a command or a request path before it is stored in the log or the database.
 * Not thread-safe: compiled patterns are cached in static storage.
 */
#pragma once

#include "lib/config/config.h"
#include "lib/formats/json.h"

enum {
    REDACTED_PATH_SIZE = 768 /* the limit of a record's `path` field */
};

/*
 * Returns a new JSON string of the words, quoted for a shell. Anything that looks like a credential
 * or matches audit.redact is replaced by "[redacted]".
 */
json_t *redact_words(const json_t *words, const struct config *config);

/* The same for a path. Returns `path` if nothing is hidden, and otherwise a slice of `storage`. */
struct slice redact_path(struct slice path, const struct config *config,
                         char storage[REDACTED_PATH_SIZE]);
