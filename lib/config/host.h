/* Defaults for unset config keys, taken from the settings of the host's own tools. */
#pragma once

#include "lib/config/config.h"

/*
 * Fills in the resolvers, the registries and the image mirror. `root` is "/" except in tests.
 * `home` is the user's home directory, or NULL.
 */
void config_fill_from_host(const char *root, const char *home, struct config *config);

/*
 * Adds the archives in an apt sources file, one-line or deb822, to the registry "apt". Skips those
 * that are unusable: file: URLs, URLs with credentials, and any beyond the limits.
 */
void host_add_apt_sources(struct slice text, const char *found_in, struct registries *registries);
