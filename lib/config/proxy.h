/* The config's `network.upstream_proxy`. The reader's target is a struct upstream_proxy. */
#pragma once

#include "lib/config/config.h"
#include "lib/formats/schema.h"

schema_reader config_read_upstream_proxy;
