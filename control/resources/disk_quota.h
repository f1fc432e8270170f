/*
 * `limits.disk`, the gateway's and each tenant's. A sandbox counts with the full size of its disk,
 * which also holds its kept output. A snapshot or a volume counts with what it holds. A running
 * sandbox's volumes count with the most that they may come to, which is its `volumes_max`.
 */
#pragma once

#include "control/control.h"
#include "control/sandbox/spec.h"

/* Fails with -EDQUOT unless `size` more fits in `quota`: a tenant's, or with NULL the gateway's. */
MUST_CHECK int disk_quota_check_one(struct control *control, const char *tenant,
                                    const struct quota *quota, uint64_t size, struct error *error);

/* The same for both the gateway's and that tenant's, which may be "". */
MUST_CHECK int disk_quota_check(struct control *control, const char *tenant, uint64_t size,
                                struct error *error);

/* Lets a new sandbox's volumes grow to their sizes, or as far as the quotas have room. */
void disk_quota_allot_to_volumes(struct control *control, struct sandbox_spec *spec);
