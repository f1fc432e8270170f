/* Reading one policy file, or one flag, into a policy that is being compiled. */
#pragma once

#include "lib/base/json.h"
#include "lib/config/yaml.h"
#include "lib/policy/compile/builder.h"
#include "lib/policy/compile/package_syntax.h"

enum {
    PARENTS_MAX = 32
};

/* What a file's `extends` lists. Release the document with yaml_release(). */
struct policy_parents {
    struct node *document;
    size_t count;
    const struct node *nodes[PARENTS_MAX];
};

struct policy_compiler {
    struct policy_builder builder;
    struct buffer *warnings;
    json_t *live_rules; /* each one's spelling, and whether it allows; NULL if there are none */
    bool has_mode, has_network, has_allow_list, has_deny_list;

    struct package_section packages;
    /* For a lockfile's path as the file being read has it. The pins last as long as the source. */
    int (*find_pins)(struct policy_compiler *compiler, struct slice written, struct slice *pins,
                     struct error *error);

    /* Of struct pattern: allow rules for requests, in this file and in those that extend it. */
    struct buffer overrides;
    size_t override_work;

    /* Of what is being read. */
    size_t inherited_overrides_size; /* how many bytes of those are the others' */
    uint32_t earlier_secrets;
    bool by_operator, is_live, allows, asks;
    struct policy_parents *parents;
};

enum policy_flag {
    FLAG_ALLOW,
    FLAG_DENY,
    FLAG_ASK,
    FLAG_PACKAGES,
    FLAG_SECRET,
    FLAG_MODE,
};

MUST_CHECK int syntax_read_flag(struct policy_compiler *compiler, enum policy_flag flag,
                                const char *source, struct slice text, struct error *error);
MUST_CHECK int syntax_read_file(struct policy_compiler *compiler, const char *file,
                                struct slice text, struct policy_parents *parents,
                                struct error *error);
