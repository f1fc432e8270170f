/*
 * The steps that proxyd and pkgcache share before they connect to a host: find its addresses, and
 * keep those that the policy allows. The caller then connects only to an address that was checked,
 * so a second DNS answer cannot redirect the connection.
 */
#pragma once

#include "lib/net/authority.h"
#include "lib/worker/resolver.h"

/*
 * Gives the addresses of `host` to the wait's handler, possibly before this returns. A host that is
 * an address resolves to itself. The wait must not be pending already.
 */
void connector_resolve(struct resolver *resolver, const struct authority *host,
                       const struct identity *identity, struct resolver_wait *wait);

typedef bool connector_address_check(void *owner, const struct address *address);

/*
 * Calls `is_allowed` for each address of `found`, in order, and copies those that pass to
 * `allowed`. Returns false if the connection must be denied: because every address failed, or
 * because one did and `via_proxy` is set. An upstream proxy chooses among the addresses itself, so
 * all must pass. A resolution with no addresses is not a denial.
 */
MUST_CHECK bool connector_vet_addresses(const struct resolution *found, bool via_proxy,
                                        connector_address_check *is_allowed, void *owner,
                                        struct resolution *allowed);
