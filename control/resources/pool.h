/*
 * The config's pools of VMs that are booted ahead of time. A spare is a sandbox whose policy allows
 * nothing. It appears in no API response and no record until a caller takes it.
 */
#pragma once

#include "control/sandbox/sandbox.h"
#include "control/sandbox/spec.h"

struct vm_pool {
    struct sandbox_registry *registry;
    struct cached_policy *policy; /* the spares' */
};

/*
 * Call this on each tick. Removes spares that no pool wants, and with `may_start` boots missing
 * ones.
 */
void pool_maintain(struct vm_pool *pool, bool may_start);

/* Removes every spare. Call this before the CA changes, because a spare trusts the old one. */
void pool_drain(struct vm_pool *pool);

/* Returns a ready spare that matches a resolved spec, or NULL. */
struct sandbox *pool_find(struct vm_pool *pool, const struct sandbox_spec *spec);

size_t pool_count_ready(const struct vm_pool *pool);
