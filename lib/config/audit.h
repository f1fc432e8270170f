/* The config's `audit` and `alerts` sections. */
#pragma once

#include "lib/config/config.h"
#include "lib/formats/schema.h"

/* The target is the struct config. */
extern const struct schema_key config_audit_keys[], config_alert_keys[];

void config_set_audit_defaults(struct config *config);
