/* The names of a policy's secrets, and the placeholders that guests get instead of their values. */
#pragma once

#include "lib/config/schema.h"
#include "lib/policy/compile/syntax.h"

node_reader secrets_read_list, secrets_read_flag;

/* Appends the variable names of the secrets whose bits are in `chosen`, separated by commas. */
void secrets_write_names(const struct policy *policy, uint16_t chosen, struct buffer *out);

struct placeholder {
    char text[sizeof("postern_secret_") + 32];
};

/* Derives a secret's placeholder. Each sandbox has its own seed. */
struct placeholder placeholder_for(const struct digest *seed, const char *variable);
