/*
 * Parses one policy file, or one flag, into a policy that is being compiled. This module has the
 * top-level keys and `limits`, and hands each other section to its own *_syntax module.
 */
#pragma once

#include "lib/policy/compile/compiler.h"

enum policy_flag {
    FLAG_ALLOW,
    FLAG_DENY,
    FLAG_ASK,
    FLAG_PACKAGES,
    FLAG_SECRET,
    FLAG_PASSTHROUGH,
    FLAG_MODE,
    FLAG_INSPECT,
};

/* `source` is what errors and rule labels call the flag. */
MUST_CHECK int syntax_read_flag(struct policy_compiler *compiler, enum policy_flag flag,
                                const char *source, struct slice text, struct error *error);

/* Reads YAML or a plain list of rules. The caller must then read the files in `parents`. */
MUST_CHECK int syntax_read_file(struct policy_compiler *compiler, const char *file,
                                struct slice text, struct policy_parents *parents,
                                struct error *error);
