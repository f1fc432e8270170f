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

/* Makes a new network namespace, and returns a descriptor, which keeps it alive. */
MUST_CHECK int namespace_create(const struct yard *yard);

/* Reads the kernel's number for the namespace, which is unique within one boot. */
MUST_CHECK int namespace_read_cookie(const struct yard *yard, int namespace, uint64_t *cookie);

/* Saves the namespace's identity in `home`, the sandbox's directory. */
MUST_CHECK int namespace_save_identity(const struct yard *yard, int namespace, int home,
                                       struct error *error);
/* Returns a descriptor. Fails with -ENOLINK unless the path still leads to the saved namespace. */
MUST_CHECK int namespace_reopen(const struct yard *yard, const char *path, int home);
