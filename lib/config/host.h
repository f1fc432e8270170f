/* Defaults for unset config keys, taken from the settings of the host's own tools. */
#pragma once

#include "lib/config/config.h"

/*
 * Fills in the resolvers, the registries and the image mirror. `root` is "/" except in tests.
 * `home` is the user's home directory, or NULL.
 */
void config_fill_from_host(const char *root, const char *home, struct config *config);
