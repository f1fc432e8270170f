/* The config's `dns` section. */
#pragma once

#include "lib/config/config.h"
#include "lib/formats/schema.h"

/* The target is a struct dns_settings. */
extern const struct schema_key config_dns_keys[];

/* Fills in the resolvers and the search list that the config leaves unset, from resolv.conf. */
void config_add_resolv_conf(struct slice text, struct dns_settings *dns);
