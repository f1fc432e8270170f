/* A YAML (or JSON) document as a tree whose nodes remember their place in the file. */
#pragma once

#include "lib/base/buffer.h"
#include "lib/base/error.h"

#define YAML_SIZE_MAX (4 * MIB)

enum node_kind {
    NODE_EMPTY, /* a missing value, "~" or "null" */
    NODE_SCALAR,
    NODE_LIST,
    NODE_MAP,
};

struct node {
    enum node_kind kind;
    const char *source; /* the file's name */
    unsigned line, column;
    struct slice text;  /* of a scalar; terminated */
    struct node *key;   /* of a map's member */
    struct node *first; /* of a list's items or a map's members */
    struct node *next;
};

/* Reads a user's file as UTF-8, from UTF-16 if it is that, and without a byte order mark. */
MUST_CHECK int yaml_read_file(const char *path, struct buffer *text, struct error *error);
MUST_CHECK int yaml_read_file_up_to(const char *path, size_t maximum, struct buffer *text,
                                    struct error *error);

/* Refuses duplicate keys, aliases, several documents and deep nesting. `source` is borrowed. */
MUST_CHECK int yaml_parse(struct slice text, const char *source, struct node **root,
                          struct error *error);
/* For what a program wrote: maps of any size, with keys unchecked, and documents in a row. */
MUST_CHECK int yaml_parse_data(struct slice text, const char *source, struct node **documents,
                               struct error *error);
void yaml_release(struct node **root);

/* Puts "file:line:column: " in front of an error. With no line, only the source is given. */
void node_locate(const struct node *node, struct error *error);
#define FAIL_AT(node, error, ...)                                                                  \
    (error_format(error, __VA_ARGS__), node_locate(node, error), -EINVAL)
#define FAIL_LOCATED(node, error, code) (node_locate(node, error), (code))
