/* Reading a YAML tree against a table of keys, with errors that point into the file. */
#pragma once

#include "lib/config/yaml.h"

typedef int node_reader(const struct node *node, void *target, struct error *error);

/* A table of these ends with a zeroed one. A key has a reader or a table of its own. */
struct key {
    const char *name;
    node_reader *read;
    const struct key *keys;
    size_t offset; /* added to `target` */
};

/* An empty node is an empty map, and a key with an empty value is as good as absent. */
MUST_CHECK int schema_read_map(const struct node *node, const struct key *keys, void *target,
                               struct error *error);

/* Reads each item of a list. A lone value is a list of one. */
MUST_CHECK int schema_read_list(const struct node *node, node_reader *read, void *target,
                                struct error *error);

MUST_CHECK int schema_read_text(const struct node *node, char *out, size_t size,
                                struct error *error);
MUST_CHECK int schema_read_number(const struct node *node, uint32_t minimum, uint32_t maximum,
                                  uint32_t *number, struct error *error);
/* `choices` are words with spaces between them. The result counts from zero. */
MUST_CHECK int schema_read_choice(const struct node *node, const char *choices, uint32_t *choice,
                                  struct error *error);

/* Readers for tables: into a bool, into uint64_t bytes, into uint64_t milliseconds. */
node_reader schema_read_boolean, schema_read_size, schema_read_duration;
/* Stores a pointer to the node, to be read once its neighbours are known. */
node_reader schema_keep_node;
/* Takes "version: 1" and stores nothing. */
node_reader schema_read_version;
