/* Collects rules and strings, and lays them out as a compiled policy (lib/policy/policy.h). */
#pragma once

#include "lib/base/buffer.h"
#include "lib/policy/pattern.h"

struct policy_builder {
    struct policy head; /* the caller fills in everything but the counts and sizes */
    struct buffer rules, strings;
    uint32_t key_count;
};

/* One rule as it was written. It compiles to one struct policy_rule for each port range. */
struct rule_spec {
    struct pattern pattern;
    bool allows, asks, allows_private, by_operator, inspects, passes_through;
    uint8_t secret;     /* as in struct policy_rule */
    const char *source; /* a file's name or a flag */
    unsigned line;      /* 0 for a flag */
};

void policy_builder_init(struct policy_builder *builder);
void policy_builder_free(struct policy_builder *builder);
MUST_CHECK int policy_builder_add_rule(struct policy_builder *builder, const struct rule_spec *spec,
                                       struct error *error);

/* Appends a NUL-terminated copy to the policy's strings, and returns its offset. */
uint32_t policy_builder_add_string(struct policy_builder *builder, struct slice text);

/* The caller owns `*policy`, which is one allocation to be released with free(). */
MUST_CHECK int policy_builder_finish(struct policy_builder *builder, struct policy **policy,
                                     struct error *error);
