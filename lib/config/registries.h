/* The config's `registries` and `advisories` sections. */
#pragma once

#include "lib/config/schema.h"

/* Into the whole config. */
node_reader config_read_registries, config_read_advisory_source;
