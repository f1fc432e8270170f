/*
 * Makes the registry `apt` from apt's own sources: the host's, and the guest image's. Sources that
 * are unusable are skipped: file: URLs, URLs with credentials, and any beyond the limits.
 */
#pragma once

#include "lib/config/config.h"

/*
 * Adds the host's sources, unless the config has that registry, and picks `image.mirror` if the
 * host has a mirror of Debian. `root` is the open root directory.
 */
void apt_sources_add_host(int root, struct config *config);

/* Adds the sources in the image's sources.list, unless the config has that registry. */
void apt_sources_add_image(struct slice text, struct config *config);
