/*
 * Starts postern-secret-holder, which keeps secrets across a restart: see
 * lib/ipc/protocol/holder.h.
 */
#pragma once

#include "supervisor/state/directory.h"

struct secret_holder {
    const struct state_directory *state;
    int memfd;      /* the secrets, which only keyd reads and writes */
    int connection; /* to the holder process, or negative while there is none */
    uint64_t retry_at_ms;
};

/*
 * Takes `inherited`, the memfd of the gateway being taken over. With -1, it takes the memfd from a
 * running holder if there is one, and otherwise creates an empty memfd.
 */
MUST_CHECK int secret_holder_open(struct secret_holder *holder, const struct state_directory *state,
                                  int inherited, struct error *error);

/* Starts a holder if there are secrets and none is running. Call it on each tick, and at exit. */
void secret_holder_ensure(struct secret_holder *holder);
