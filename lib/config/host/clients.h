/*
 * Adds the registries that the config does not name, from the settings of the host's package
 * managers.
 */
#pragma once

#include "lib/package/registry.h"

/*
 * Reads the settings below the directory `root`. `home` is a home directory there, or NULL. An
 * ecosystem that still has no registry then gets its public one.
 */
void clients_complete_registries(int root, const char *home, struct registries *registries);

/*
 * Notes that guests will ask at this URL. The URL becomes the ecosystem's default registry or, if
 * there is one already, an alias of it.
 */
void clients_add_guest_url(enum ecosystem ecosystem, struct slice url, const char *found_in,
                           struct registries *registries);
