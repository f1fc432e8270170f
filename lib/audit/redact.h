/* A command, or a request's path, as the log and the database may have it. For one thread only. */
#pragma once

#include "lib/base/json.h"
#include "lib/config/config.h"

enum {
    REDACTED_PATH_SIZE = 768 /* as much as a record takes */
};

/* The words quoted for a shell, less what looks like a credential or matches audit.redact. */
json_t *redact_words(const json_t *words, const struct config *config);

/* The same for a path. Gives it back if nothing in it is hidden, and otherwise a part of `storage`.
 */
struct slice redact_path(struct slice path, const struct config *config,
                         char storage[REDACTED_PATH_SIZE]);
