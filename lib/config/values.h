/* Readers for the kinds of value that are not particular to one section of the config. */
#pragma once

#include "lib/config/config.h"
#include "lib/config/schema.h"

enum {
    CREDENTIAL_TEXT_MAX = 4096
};

/* A short name, such as a registry's or a suite's, into char[REGISTRY_WORD_MAX]. */
node_reader config_read_word;
/* From a second to TIMEOUT_MAX_MS, into uint64_t milliseconds. */
node_reader config_read_timeout;
MUST_CHECK int config_read_range(const struct node *node, struct range *range, struct error *error);
MUST_CHECK int config_read_root(const struct node *node, struct registry_root *root,
                                struct error *error);
/* Into char[CONFIG_PATH_MAX], made absolute. What it names must exist. */
node_reader config_read_file_path, config_read_directory;
/* A policy's name or path, into char[CONFIG_REFERENCE_MAX]. */
node_reader config_read_policy_reference;
/* Into a struct endpoint. */
node_reader config_read_endpoint;
/* One line, as it is written or from a file, into char[CREDENTIAL_TEXT_MAX]. */
node_reader config_read_credential, config_read_credential_file;
