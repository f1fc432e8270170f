/* Collects rules, and lays them out as a block. */
#pragma once

#include "lib/base/buffer.h"
#include "lib/policy/pattern.h"

struct policy_builder {
    struct policy head; /* the caller fills in all but the counts of what follows it */
    struct buffer rules, strings;
    uint32_t key_count;
};

struct rule_spec {
    struct pattern pattern;
    bool allows, asks, allows_private, by_operator, inspects;
    uint8_t secret;     /* as in struct rule */
    const char *source; /* a file's name or a flag */
    unsigned line;      /* 0 for a flag */
};

void policy_builder_init(struct policy_builder *builder);
void policy_builder_free(struct policy_builder *builder);
MUST_CHECK int policy_builder_add_rule(struct policy_builder *builder, const struct rule_spec *spec,
                                       struct error *error);

/* Returns its offset. */
uint32_t policy_builder_add_string(struct policy_builder *builder, struct slice text);

/* The result is one allocation, released with free(). */
MUST_CHECK int policy_builder_finish(struct policy_builder *builder, struct policy **policy,
                                     struct error *error);
