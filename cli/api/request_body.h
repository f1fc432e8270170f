/* From flags and the caller's files to the bodies of API requests. */
#pragma once

#include <limits.h>

#include "cli/base/options.h"

/* A policy's source: see lib/policy/compile.h. `reference` is a name, a file or NULL. */
MUST_CHECK int body_build_policy(const struct invocation *invocation, const char *reference,
                                 json_t **source, struct error *error);

/* For POST /v1/sandboxes. It always has a name, so that sending it twice makes one sandbox. */
MUST_CHECK int body_build_sandbox(const struct invocation *invocation, const char *name_prefix,
                                  json_t **request, struct error *error);

/* Adds what describes a sandbox for Postern to start. */
MUST_CHECK int body_add_launch_options(const struct invocation *invocation, json_t *request,
                                       struct error *error);

/* Adds the variables, the user, the directory and the timeout. */
MUST_CHECK int body_add_exec_options(const struct invocation *invocation, json_t *request,
                                     struct error *error);

/* For POST /v1/sandboxes/{id}/execs. The command is the operands from `first` on. */
MUST_CHECK int body_build_exec(const struct invocation *invocation, size_t first, json_t **request,
                               struct error *error);

/* Sets a string member. */
MUST_CHECK int body_set_string(json_t *object, const char *key, struct slice text,
                               struct error *error);
/* Adds a string to a member that is an array, or is not there yet. */
MUST_CHECK int body_append_string(json_t *object, const char *key, struct slice text,
                                  struct error *error);
/* Sets a string member, named as the flag is, for each of `flags` that was given. */
MUST_CHECK int body_copy_flags(const struct invocation *invocation, option_set flags,
                               json_t *object, struct error *error);

/* A flag's FIRST:SECOND. The side that is on the host may have colons of its own. */
struct path_pair {
    char first[PATH_MAX], second[PATH_MAX];
};

MUST_CHECK int path_pair_parse(enum cli_option option, const char *text, struct path_pair *pair,
                               struct error *error);
