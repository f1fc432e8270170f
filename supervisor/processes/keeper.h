/* Starts, connects to and kills keepers. A keeper runs one sandbox, and outlives the supervisor. */
#pragma once

#include "supervisor/settings/store.h"
#include "supervisor/state/reservations.h"

struct keeper_launcher {
    const struct state_directory *state;
    const struct settings_store *settings;
    const struct reservation_file *reservations;
};

/* Borrows `launch_spec`, and `network`, which is the sandbox's tap or network namespace. */
MUST_CHECK int keeper_process_start(const struct keeper_launcher *launcher,
                                    const struct link_message *request, int launch_spec,
                                    int network, struct error *error);

/*
 * Starts a second keeper, which reads a stopped sandbox's disk and talks to control over `channel`.
 * Borrows both descriptors. A failure is logged, and control sees only that the channel closes.
 */
void keeper_process_start_rescue(const struct keeper_launcher *launcher,
                                 const struct link_message *request, int launch_spec, int channel);

/* Returns a socket that is connected to the sandbox's keeper. */
MUST_CHECK int keeper_process_connect(const struct state_directory *state, const char *id);

/* Kills a sandbox's keepers and their VMMs. It blocks until they exit, so keep it off the loop. */
void keeper_process_kill(const struct state_directory *state, const char *id);
