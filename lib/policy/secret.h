/* The names of a policy's secrets, and the placeholders that guests get instead of their values. */
#pragma once

#include "lib/base/buffer.h"
#include "lib/policy/policy.h"

/* Appends the variable names of the secrets whose bits are in `chosen`, separated by commas. */
void secrets_write_names(const struct policy *policy, uint16_t chosen, struct buffer *out);

enum {
    SEED_DIGITS = 32 /* of a seed as the API takes it; placeholder_for() takes their digest */
};

#define PLACEHOLDER_PREFIX "postern_secret_"

struct placeholder {
    char text[sizeof(PLACEHOLDER_PREFIX) + 32];
};

/* Derives a secret's placeholder. Each sandbox has its own seed. */
struct placeholder placeholder_for(const struct digest *seed, const char *variable);
