/* The config's `registries` and `advisories` sections. */
#pragma once

#include "lib/config/schema.h"

/* Into the whole config. */
node_reader config_read_registries, config_read_advisory_source;

/* A registry's or a suite's name, into char[REGISTRY_WORD_MAX]. */
node_reader config_read_word;

enum {
    CREDENTIAL_TEXT_MAX = 4096
};

/* One line, as it is written or from a file, into char[CREDENTIAL_TEXT_MAX]. */
node_reader config_read_credential, config_read_credential_file;
