/* The `secrets` of a policy: reading them, and the placeholders that guests hold in their place. */
#pragma once

#include "lib/config/schema.h"
#include "lib/policy/compile/syntax.h"

/* Into a struct compiler. The flag is VAR@HOST[,HOST]. */
node_reader secrets_read_list, secrets_read_flag;

/* The variables of those that have their bit in `chosen`, with commas between. */
void secrets_write_names(const struct policy *policy, uint16_t chosen, struct buffer *out);

struct placeholder {
    char text[sizeof("postern_secret_") + 32];
};

/* The seed is one sandbox's own. */
struct placeholder placeholder_for(const struct digest *seed, const char *variable);
