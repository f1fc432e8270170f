/*
 * Applies the operator's site-wide settings: the named policies, the ceilings and the sources. When
 * any of them changes, every policy that depends on them is compiled again, and all the results
 * take effect together. A policy that no longer compiles keeps its last valid form, and raises an
 * alert.
 */
#pragma once

#include "control/sandbox/sandbox.h"

struct policy_refresh {
    struct sandbox_registry *registry;
    struct policy_ceilings *ceilings;
    bool is_running;
    struct cached_policy *source_policies[SOURCES_MAX]; /* while running: one for each source */
};

/*
 * Starts a refresh if the policy cache asks for one, and applies a refresh whose policies have all
 * been compiled. Call this after each compilation, and on each tick.
 */
void policy_refresh_advance(struct policy_refresh *refresh);

/* Loads new named policies from a sealed memfd, which is borrowed, and starts a refresh. */
void policy_refresh_replace_named_policies(struct policy_refresh *refresh, int sealed);
