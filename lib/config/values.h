/* Readers for the value types that several config sections use. Each comment gives the target. */
#pragma once

#include "lib/config/config.h"
#include "lib/formats/schema.h"

enum {
    CREDENTIAL_TEXT_MAX = 4096
};

/* char[REGISTRY_WORD_MAX]: a short name, such as a registry's or a suite's. */
schema_reader config_read_word;
/* uint64_t milliseconds, from one second to TIMEOUT_MAX_MS. */
schema_reader config_read_timeout;
MUST_CHECK int config_read_range(const struct yaml_node *node, struct ip_range *range,
                                 struct error *error);
MUST_CHECK int config_read_root(const struct yaml_node *node, struct registry_root *root,
                                struct error *error);
/* char[CONFIG_PATH_MAX]: an absolute path. The file or directory must exist. */
schema_reader config_read_file_path, config_read_directory;
/* char[CONFIG_REFERENCE_MAX]: a policy's name or path. */
schema_reader config_read_policy_reference;
/* The address and port of a `listen` key. */
schema_reader config_read_endpoint;
/* char[CREDENTIAL_TEXT_MAX]: one line, given inline or read from a file. */
schema_reader config_read_credential, config_read_credential_file;
