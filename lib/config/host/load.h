/* Loads the config, with defaults for unset keys from the settings of the host's own tools. */
#pragma once

#include "lib/config/config.h"

/*
 * Fills in the resolvers, the registries and the image mirror. `root` is "/" except in tests.
 * `home` is the user's home directory, or NULL.
 */
void config_fill_from_host(const char *root, const char *home, struct config *config);

/*
 * Reads and parses the file, then fills in unset resolvers, registries and the gateway's name from
 * the host. If `path` is NULL, it reads the default file, which need not exist.
 */
MUST_CHECK int config_load(const char *path, struct config *config, struct error *error);
