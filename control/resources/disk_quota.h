/*
 * Enforces `limits.disk`, for the gateway and for each tenant. A sandbox counts with the full size
 * of its disk, which also holds its commands' output. A snapshot or volume counts with the space
 * that it uses. A running sandbox's volumes count with the most that they may grow to, its
 * `volumes_max`.
 */
#pragma once

#include "control/sandbox/sandbox.h"
#include "control/sandbox/spec.h"

/*
 * Fails with -EDQUOT unless `size` more bytes fit in one quota: a tenant's, or for NULL the
 * gateway's.
 */
MUST_CHECK int disk_quota_check_one(struct sandbox_registry *registry, const char *tenant,
                                    const struct quota *quota, uint64_t size, struct error *error);

/* Checks both the gateway's quota and the tenant's. `tenant_name` may be "". */
MUST_CHECK int disk_quota_check(struct sandbox_registry *registry, const char *tenant_name,
                                uint64_t size, struct error *error);

/* Lets a new sandbox's volumes grow to their full sizes, or as far as the quotas allow. */
void disk_quota_assign_to_volumes(struct sandbox_registry *registry, struct sandbox_spec *spec);
