/*
 * Makes a quarantine outlast the attached sandbox that it was put on. Such a sandbox disappears
 * when its host reboots, its container restarts or its source's range is edited, and the same
 * workload then returns as a new sandbox. So, until the quarantine is lifted, the database keeps
 * what identifies the workload: a pod's namespace and name, or else the sandbox's name, and a
 * source's range.
 */
#pragma once

#include "control/sandbox/sandbox.h"

/* Both do nothing for a sandbox that Postern launched. */
MUST_CHECK int quarantine_remember(const struct sandbox *sandbox);
MUST_CHECK int quarantine_forget(const struct sandbox *sandbox);

/* Whether the sandbox that `request` asks for must start in quarantine. */
bool quarantine_applies(struct sandbox_registry *registry, const json_t *request);
