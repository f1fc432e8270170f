/* A command as the log and the database may have it. */
#pragma once

#include "control/control.h"

/* The words quoted for a shell, less what looks like a credential or matches audit.redact. */
json_t *redact_words(const json_t *words, const struct config *config);
