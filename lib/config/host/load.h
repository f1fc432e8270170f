/* Loads the config, with defaults for unset keys from the settings of the host's own tools. */
#pragma once

#include "lib/config/config.h"

/* Fills in the resolvers, apt's sources and the image mirror. `root` is "/" except in tests. */
void config_fill_from_host(const char *root, struct config *config);

/*
 * Reads and parses the file, and then fills in the gateway's name and what the function above does.
 * If `path` is NULL, it reads the default file, which need not exist.
 */
MUST_CHECK int config_load(const char *path, struct config *config, struct error *error);

/* What postern-discover last found on this host. Start with a zeroed one. */
struct host_clients {
    struct buffer findings;
    bool is_known;
};

/* Runs postern-discover. A failure leaves `clients` as it was, and the error says what follows. */
MUST_CHECK int config_discover_clients(struct host_clients *clients, struct error *error);

/*
 * Adds the other registries: those that the host's package managers use, then the public ones, and
 * then those of the images in the directory `images`, which may be negative. While `clients` is not
 * known the public ones are left out, because the host's settings may name a private mirror.
 */
void config_add_registries(const struct host_clients *clients, int images, struct config *config);
/* The last of those steps alone, for when an image has been built. */
void config_add_image_registries(int images, struct config *config);

/* Discovers and adds, for a command. The config can be used after a failure too. */
MUST_CHECK int config_complete_registries(int images, struct config *config, struct error *error);
