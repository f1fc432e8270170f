/* The config's `audit.exporters`. */
#pragma once

#include "lib/config/config.h"
#include "lib/config/schema.h"

/* Into the whole config. */
node_reader config_read_exporters;

/* Once the whole config is read: an archive with no bucket of its own gets the cache's. */
MUST_CHECK int config_resolve_s3_exporters(struct config *config, struct error *error);
