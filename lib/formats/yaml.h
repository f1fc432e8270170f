/*
 * Parses a YAML or JSON document into a tree. Each node records its position, for error messages.
 */
#pragma once

#include "lib/base/buffer.h"
#include "lib/base/error.h"

#define YAML_SIZE_MAX (4 * MIB)

enum yaml_node_kind {
    NODE_EMPTY, /* a missing value, "~" or "null" */
    NODE_SCALAR,
    NODE_LIST,
    NODE_MAP,
};

struct yaml_node {
    enum yaml_node_kind kind;
    const char *source; /* the file's name */
    unsigned line, column;
    struct slice text;       /* a scalar's value, NUL-terminated */
    struct yaml_node *key;   /* set if the node is a value in a map */
    struct yaml_node *first; /* a list's first item, or a map's first value */
    struct yaml_node *next;
    struct mistake_list *mistakes; /* see schema_collect_mistakes() */
};

/*
 * Reads a user's text file as UTF-8 without a byte order mark, converting from UTF-16 if needed.
 * Initializes `text`, which the caller frees.
 */
MUST_CHECK int yaml_read_file(const char *path, struct buffer *text, struct error *error);
MUST_CHECK int yaml_read_file_up_to(const char *path, size_t maximum, struct buffer *text,
                                    struct error *error);

/*
 * Rejects duplicate keys, aliases, multiple documents and deep nesting. The nodes borrow `source`.
 * Free the tree with yaml_release().
 */
MUST_CHECK int yaml_parse(struct slice text, const char *source, struct yaml_node **root,
                          struct error *error);
/*
 * For generated files, such as lockfiles. Allows maps of any size, does not check keys, and links
 * multiple documents through `next`.
 */
MUST_CHECK int yaml_parse_data(struct slice text, const char *source, struct yaml_node **documents,
                               struct error *error);
void yaml_release(struct yaml_node **root);

/* Prefixes the error with "file:line:column: ", or with the file alone if the node has no line. */
void yaml_node_locate(const struct yaml_node *node, struct error *error);
#define FAIL_AT(node, error, ...)                                                                  \
    (error_format(error, __VA_ARGS__), yaml_node_locate(node, error), -EINVAL)
#define FAIL_LOCATED(node, error, code) (yaml_node_locate(node, error), (code))

/* Returns a map's value for `key`, or NULL. `map` may be NULL, or not a map. */
const struct yaml_node *yaml_member(const struct yaml_node *map, const char *key);
/* The same for a scalar's text, which is empty if there is none. */
struct slice yaml_member_text(const struct yaml_node *map, const char *key);
