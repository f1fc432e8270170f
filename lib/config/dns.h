/* The config's `dns` section. */
#pragma once

#include "lib/config/config.h"
#include "lib/formats/schema.h"

/* The target is a struct dns_settings. */
extern const struct schema_key config_dns_keys[];

/* Takes the resolvers and the search list from resolv.conf, unless the config sets them. */
void config_add_resolv_conf(struct slice text, struct dns_settings *dns);

/* Their targets are a struct dns_upstreams and a struct hostname. */
schema_reader config_read_dns_upstreams, config_read_domain;
