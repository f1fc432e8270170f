/* The config's `audit.exporters`. */
#pragma once

#include "lib/config/schema.h"

/* Into the whole config. */
node_reader config_read_exporters;
