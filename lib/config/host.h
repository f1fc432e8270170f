/* What the config leaves open is taken from the settings of the host's own tools. */
#pragma once

#include "lib/config/config.h"

/* Fills in resolvers, registries and the image's mirror from the system below `root`. */
void host_complete_config(const char *root, const char *home, struct config *config);

/*
 * Adds the archives in one of apt's source files, in either of its formats, to the registry "apt".
 * Those that cannot be used (file:, credentials, past the limits) are passed over.
 */
void host_add_apt_sources(struct slice text, const char *found_in, struct registries *registries);
