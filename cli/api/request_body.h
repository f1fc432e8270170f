/*
 * Builds the JSON bodies of API requests from the flags and the caller's files. The body_build_*()
 * functions give a new object, which the caller owns.
 */
#pragma once

#include <limits.h>

#include "cli/base/options.h"

/*
 * Builds a policy source (see lib/policy). `reference` is a policy's name, a file or NULL. After a
 * failure, `*source` holds what was read so far, and must still be released.
 */
MUST_CHECK int body_build_policy(const struct invocation *invocation, const char *reference,
                                 json_t **source, struct error *error);

/*
 * Builds the body of POST /v1/sandboxes. The body always has a name, so that a retry cannot create
 * a second sandbox.
 */
MUST_CHECK int body_build_sandbox(const struct invocation *invocation, const char *name_prefix,
                                  json_t **request, struct error *error);

/* Adds the options of a sandbox that Postern launches: image, sizes, mounts and volumes. */
MUST_CHECK int body_add_launch_options(const struct invocation *invocation, json_t *request,
                                       struct error *error);

/* Adds the environment, the user, the working directory and the timeout. */
MUST_CHECK int body_add_exec_options(const struct invocation *invocation, json_t *request,
                                     struct error *error);

/* Builds the body of POST /v1/sandboxes/{id}/execs. The command starts at operand `first`. */
MUST_CHECK int body_build_exec(const struct invocation *invocation, size_t first, json_t **request,
                               struct error *error);

/* Sets a string member. Fails with -EINVAL if the text is not UTF-8. */
MUST_CHECK int body_set_string(json_t *object, const char *key, struct slice text,
                               struct error *error);
/* Appends a string to an array member, and creates the array if needed. */
MUST_CHECK int body_append_string(json_t *object, const char *key, struct slice text,
                                  struct error *error);
/* For each of `flags` that was given, sets a string member with the flag's name. */
MUST_CHECK int body_copy_flags(const struct invocation *invocation, option_set flags,
                               json_t *object, struct error *error);

/* A flag's value of the form FIRST:SECOND. The host's side may itself contain colons. */
struct path_pair {
    char first[PATH_MAX], second[PATH_MAX];
};

MUST_CHECK int path_pair_parse(enum cli_option option, const char *text, struct path_pair *pair,
                               struct error *error);
