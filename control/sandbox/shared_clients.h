/*
 * Makes and revokes the tokens of clients that several gateways serve. Such a token could create
 * its client again, with the policy that it began with. So whenever the client is removed, its
 * token is revoked for as long as it could be valid. control/peers/admissions.h accepts the tokens.
 */
#pragma once

#include "control/base/client_token.h"
#include "control/sandbox/sandbox.h"
#include "control/sandbox/spec.h"

static inline const struct token_keys *shared_clients_keys(const struct sandbox_registry *registry)
{
    return &registry->process->worker.settings->keys.tokens;
}

static inline bool sandbox_is_shared(const struct sandbox *sandbox)
{
    return client_token_is_shared(slice_of(sandbox->token));
}

/*
 * Makes a token for the client that `request` asks for, and completes `spec`, which then borrows
 * `token`. Fails with -EINVAL if the policy or the lifetime is too large.
 */
MUST_CHECK int shared_client_make_token(struct sandbox_registry *registry, const json_t *request,
                                        const struct cached_policy *policy,
                                        struct sandbox_spec *spec, char token[CLIENT_TOKEN_MAX + 1],
                                        struct error *error);

/* Revokes the sandbox's token, and older ones of its name. Does nothing unless it is shared. */
MUST_CHECK int shared_client_revoke(const struct sandbox *sandbox);

/*
 * Revokes the tokens that have been made so far for a name or an id, which this gateway may not
 * have seen yet. `sandbox` is what the name means here, or NULL. `caller_tenant` is "" for the
 * operator.
 */
MUST_CHECK int shared_clients_revoke_name(struct sandbox_registry *registry, const char *name,
                                          const struct sandbox *sandbox, const char *caller_tenant,
                                          struct error *error);
