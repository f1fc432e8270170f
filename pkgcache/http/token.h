/*
 * The token authentication of container registries. A 401 names a service, which gives out a
 * short-lived bearer token for one repository. The tokens are kept until they expire.
 */
#pragma once

#include "lib/base/buffer.h"
#include "lib/base/error.h"
#include "lib/base/table.h"

#define TOKEN_REPLY_MAX (64 * KIB)

/* Appends the service's URL, with its query, from a WWW-Authenticate. False if it names none. */
bool token_service_url(struct slice challenge, struct buffer *url);

/* Keeps the token in the service's reply, for the repository of the resource at `url`. */
MUST_CHECK int tokens_add(struct table *tokens, const char *registry, const char *url,
                          struct slice reply);

/* Returns the Authorization value for the resource, or an empty slice. */
struct slice tokens_find(struct table *tokens, const char *registry, const char *url);

void tokens_clear(struct table *tokens);
