/* The config's `audit.exporters`. */
#pragma once

#include "lib/config/config.h"
#include "lib/formats/schema.h"

/* The target is the struct config. */
schema_reader config_read_exporters;

/*
 * Call after the whole config is read. An s3 exporter without a bucket gets the one in `cache.s3`.
 */
MUST_CHECK int config_resolve_s3_exporters(struct config *config, struct error *error);
