/* The supervisor's part in keeping secrets across a restart: see lib/ipc/holder.h. */
#pragma once

#include "supervisor/supervisor.h"

/* Takes the memfd from the holder if there is one, and otherwise makes an empty one. */
MUST_CHECK int secrets_open(struct supervisor *supervisor, struct error *error);

/* Starts a holder if there are secrets and it has none. Call it with each tick, and at the end. */
void secrets_keep_held(struct supervisor *supervisor);
