/*
 * The config keys that say who may use the gateway, and within what limits: sources, tenants,
 * limits.
 */
#pragma once

#include "lib/config/config.h"
#include "lib/formats/schema.h"

/* The target is the struct config. */
schema_reader config_read_sources, config_read_tenants;
/* The target is a struct quota. */
schema_reader config_read_quota;

/* Checks the rules that involve several of the listen, tls and sources keys. */
MUST_CHECK int config_check_access(const struct config *config, struct error *error);

/* char[64]: a tenant's or a source's name. */
schema_reader config_read_name;
/* Their targets are a struct advertised_proxy and a struct balancer_ranges. */
schema_reader config_read_advertised, config_read_balancers;
