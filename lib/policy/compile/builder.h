/* Collects rules, and lays them out as a block. */
#pragma once

#include "lib/base/buffer.h"
#include "lib/policy/pattern.h"

struct builder {
    struct policy head; /* the caller fills in all but the counts of what follows it */
    struct buffer rules, strings;
    uint32_t key_count;
};

struct written_rule {
    struct pattern pattern;
    bool allows, asks, allows_private, grants, inspects;
    uint8_t secret;     /* as in struct rule */
    const char *source; /* a file's name or a flag */
    unsigned line;      /* 0 for a flag */
};

void builder_init(struct builder *builder);
void builder_free(struct builder *builder);
MUST_CHECK int builder_add(struct builder *builder, const struct written_rule *written,
                           struct error *error);

/* Returns its offset. */
uint32_t builder_add_string(struct builder *builder, struct slice text);

/* The result is one allocation, released with free(). */
MUST_CHECK int builder_finish(struct builder *builder, struct policy **policy, struct error *error);
