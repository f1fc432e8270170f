/* The config's `vm` and `files` sections, which apply to sandboxes that Postern launches. */
#pragma once

#include "lib/config/config.h"
#include "lib/formats/schema.h"

extern const struct schema_key config_vm_keys[], config_file_keys[];

void config_set_launcher_defaults(struct config *config);
