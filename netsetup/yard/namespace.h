/*
 * Opens other programs' network namespaces by path. A path such as /proc/PID/ns/net may later lead
 * to a different namespace, so a sandbox's directory keeps the identity of the right one.
 */
#pragma once

#include "netsetup/yard/yard.h"

/*
 * Returns a descriptor. Fails with -EINVAL if the path is not a network namespace, if it is the
 * yard, or if it is the host's namespace and `allows_host` is false.
 */
MUST_CHECK int namespace_open(const struct yard *yard, const char *path, bool allows_host,
                              struct error *error);

/* Saves the namespace's identity in `home`, the sandbox's directory. */
MUST_CHECK int namespace_save_identity(const struct yard *yard, int namespace, int home,
                                       struct error *error);
/* Returns a descriptor. Fails with -ENOLINK unless the path still leads to the saved namespace. */
MUST_CHECK int namespace_reopen(const struct yard *yard, const char *path, int home);
