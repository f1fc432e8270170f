/* The variables that a guest needs: its placeholders, and those that make tools trust the CA. */
#pragma once

#include "lib/base/json.h"
#include "lib/policy/policy.h"

/* Each adds to a JSON object. With the placeholders comes what makes git send them. */
void environment_add_secrets(json_t *variables, const struct policy *policy,
                             const struct digest *seed);
void environment_add_trust(json_t *variables, const char *bundle_path, const char *java_store_path);
