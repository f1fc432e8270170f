/* Registries that the config does not name, from the settings of the host's package managers. */
#pragma once

#include "lib/package/registry.h"

/* `home` is a path below `root`, or NULL. What is still missing then gets its public registry. */
void clients_complete_registries(int root, const char *home, struct registries *registries);

/* Guests will ask at this URL: it becomes the ecosystem's registry, or a further name of that. */
void clients_note_guests_url(enum ecosystem ecosystem, struct slice url, const char *found_in,
                             struct registries *registries);
