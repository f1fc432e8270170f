/* Reads the config's `registries` section, and `advisories.source`. */
#pragma once

#include "lib/config/config.h"
#include "lib/formats/schema.h"

/* The target of both readers is the struct config. */
schema_reader config_read_registries, config_read_advisory_source;

/*
 * Reads a registry's token_file or password_file again. Returns 1 if its credential has changed. On
 * failure the config stays as it was.
 */
MUST_CHECK int config_reread_credential(struct config *config, size_t index, struct error *error);
