/* The config's `registries` section. */
#pragma once

#include "lib/config/schema.h"

/* Into a struct registries. */
node_reader config_read_registries;

/* A registry's or a suite's name, into char[REGISTRY_WORD_MAX]. */
node_reader config_read_word;
