/*
 * A quarantine outlasts the sandbox that it was put on. An attached sandbox goes when its host
 * reboots, its container restarts or its source's range is edited, and the same workload then comes
 * back as a new one. So the database keeps what the workload is known by until the quarantine is
 * lifted: a pod's namespace and name, or else the sandbox's name; and a source's range.
 */
#pragma once

#include "control/sandbox/sandbox.h"

/* Both do nothing for a sandbox that Postern launched. */
MUST_CHECK int quarantine_remember(const struct sandbox *sandbox);
MUST_CHECK int quarantine_forget(const struct sandbox *sandbox);

/* Whether the sandbox that this request is for must start in quarantine. */
bool quarantine_applies(struct control *control, const json_t *request);
