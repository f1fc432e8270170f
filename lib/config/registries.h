/* Reads the config's `registries` section, and `advisories.source`. */
#pragma once

#include "lib/formats/schema.h"

/* The target of both readers is the struct config. */
schema_reader config_read_registries, config_read_advisory_source;
