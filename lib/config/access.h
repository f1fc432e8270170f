/* The config's keys about who may call, and under which policies: listen, sources and tenants. */
#pragma once

#include "lib/config/config.h"
#include "lib/config/schema.h"

/* Into the whole config. */
node_reader config_read_sources, config_read_tenants;
/* Into a struct quota. */
node_reader config_read_quota;

/* What no one key can be checked for alone. */
MUST_CHECK int config_check_access(const struct config *config, struct error *error);
