/*
 * Reads a YAML tree into C structs, driven by tables of keys. Errors give the position in the file.
 */
#pragma once

#include "lib/formats/yaml.h"

typedef int schema_reader(const struct yaml_node *node, void *target, struct error *error);

/* One key of a map. Set either `read` or a nested table in `keys`. A zeroed entry ends a table. */
struct schema_key {
    const char *name;
    schema_reader *read;
    const struct schema_key *keys;
    size_t offset; /* added to the `target` pointer */
};

enum {
    MISTAKES_MAX = 100
};

/* The messages of a file's mistakes, one on each line. Start with MISTAKE_LIST_EMPTY. */
struct mistake_list {
    struct buffer lines;
    size_t count;
};

#define MISTAKE_LIST_EMPTY                                                                         \
    ((struct mistake_list){.lines = BUFFER_UP_TO(MISTAKES_MAX * sizeof(struct error))})

/*
 * Adds the error, unless it is the one that was added last. Returns whether the caller should look
 * for more: never if `list` is NULL or full.
 */
bool mistakes_add(struct mistake_list *list, const struct error *error);

/*
 * Makes the two functions below read on after a mistake in this tree, and add each one to `list`.
 * They still fail at the end.
 */
void schema_collect_mistakes(struct yaml_node *root, struct mistake_list *list);

/* An empty node counts as an empty map, and a key with an empty value counts as absent. */
MUST_CHECK int schema_read_map(const struct yaml_node *node, const struct schema_key *keys,
                               void *target, struct error *error);

/* Calls `read` for each item of a list. A single value counts as a list of one. */
MUST_CHECK int schema_read_list(const struct yaml_node *node, schema_reader *read, void *target,
                                struct error *error);

MUST_CHECK int schema_read_text(const struct yaml_node *node, char *out, size_t size,
                                struct error *error);
MUST_CHECK int schema_read_number(const struct yaml_node *node, uint32_t minimum, uint32_t maximum,
                                  uint32_t *number, struct error *error);
/* `choices` is a space-separated list of words. `*choice` is set to the index of the match. */
MUST_CHECK int schema_read_choice(const struct yaml_node *node, const char *choices,
                                  uint32_t *choice, struct error *error);

/* Their targets are a bool, a uint64_t of bytes, and a uint64_t of milliseconds. */
schema_reader schema_read_boolean, schema_read_size, schema_read_duration;
/* Stores a pointer to the node, for a value that can be read only after its sibling keys. */
schema_reader schema_keep_node;
/* Accepts "version: 1", and stores nothing. */
schema_reader schema_read_version;
