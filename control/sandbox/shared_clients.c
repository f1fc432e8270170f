#include "control/sandbox/shared_clients.h"

#include "control/db/revocations.h"

/* The extra day covers tokens from a gateway whose clock is ahead. */
#define REVOCATION_KEPT_US ((SHARED_TOKEN_MAX_MS + 86400000) * 1000)

enum {
    REVOCATIONS_PER_TENANT_MAX = 100000
};

/* Named policies are left out, so that each gateway uses its own and follows their changes. */
static json_t *describe_client(const json_t *request, const struct cached_policy *policy)
{
    json_t *source = json_loads(policy->source, 0, NULL);

    json_object_del(source, "named");
    return json_pack("{sO* sO* sO* so}", "name", json_object_get(request, "name"), "tenant",
                     json_object_get(request, "tenant"), "labels",
                     json_object_get(request, "labels"), "policy", source);
}

int shared_client_make_token(struct sandbox_registry *registry, const json_t *request,
                             const struct cached_policy *policy, struct sandbox_spec *spec,
                             char token[CLIENT_TOKEN_MAX + 1], struct error *error)
{
    const uint64_t now_us = clock_wall_us();
    CLEANUP(client_claims_release)
    struct client_claims claims = {
        .issued_us = now_us,
        .expires_us = spec->expires_us ? spec->expires_us : now_us + SHARED_TOKEN_DEFAULT_MS * 1000,
        .request = describe_client(request, policy),
    };
    int status;

    if (claims.expires_us > now_us + SHARED_TOKEN_MAX_MS * 1000)
        return FAIL(error, -EINVAL, "a token that gateways share must expire within 30d");
    do
        status = client_token_make(shared_clients_keys(registry), &claims, token);
    while (status == 0 && table_find(&registry->by_id, slice_of(claims.id)));
    if (status == -EMSGSIZE)
        return FAIL(error, -EINVAL,
                    "the policy and labels do not fit in a token of %d characters; put the policy "
                    "in each gateway's policy_dir, and give its name",
                    CLIENT_TOKEN_MAX);
    if (status < 0)
        return FAIL_MEMORY(error);
    TEXT_COPY(spec->link.identity.id, slice_of(claims.id));
    spec->token = token;
    spec->issued_us = claims.issued_us;
    spec->expires_us = claims.expires_us;
    return 0;
}

static int store_revocation(struct sandbox_registry *registry, const char *tenant, const char *name,
                            uint64_t until_us)
{
    const uint64_t now_us = clock_wall_us();

    return db_revocation_put(registry->db, tenant, name, until_us,
                             now_us - MIN(now_us, REVOCATION_KEPT_US));
}

int shared_client_revoke(const struct sandbox *sandbox)
{
    const struct identity *identity = &sandbox->link.identity;

    if (!sandbox_is_shared(sandbox))
        return 0;
    return store_revocation(sandbox->registry, identity->tenant, identity->name,
                            sandbox->created_us);
}

int shared_clients_revoke_name(struct sandbox_registry *registry, const char *name,
                               const struct sandbox *sandbox, const char *caller_tenant,
                               struct error *error)
{
    const char *tenant = caller_tenant[0] ? caller_tenant : EVERY_TENANT;

    if (shared_clients_keys(registry)->count == 0 || (sandbox && sandbox->link.kind != LINK_CLIENT))
        return 0;
    if (sandbox)
        tenant = sandbox->link.identity.tenant;
    else if (caller_tenant[0] &&
             db_revocations_count(registry->db, tenant) >= REVOCATIONS_PER_TENANT_MAX)
        return FAIL(error, -EDQUOT, "the tenant has revoked %d clients within 31 days",
                    REVOCATIONS_PER_TENANT_MAX);
    if (store_revocation(registry, tenant, name, clock_wall_us()) < 0)
        return FAIL(error, -EIO, "cannot revoke its token: %s", db_failure(registry->db));
    return 0;
}
