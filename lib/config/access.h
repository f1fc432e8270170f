/* The config's keys about who may call, and under which policies: listen, sources and tenants. */
#pragma once

#include "lib/config/config.h"
#include "lib/config/schema.h"

MUST_CHECK int config_read_range(const struct node *node, struct range *range, struct error *error);

/* Into CONFIG_PATH_MAX characters, made absolute. What it names must exist. */
node_reader config_read_file_path, config_read_directory;
/* Into CONFIG_REFERENCE_MAX characters. */
node_reader config_read_reference;
node_reader config_read_endpoint;
/* Into the whole config. */
node_reader config_read_sources, config_read_quota, config_read_tenants;

/* What no one key can be checked for alone. */
MUST_CHECK int config_check_access(const struct config *config, struct error *error);
