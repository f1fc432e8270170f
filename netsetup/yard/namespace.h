/* Other people's network namespaces, by path. A path may come to mean another one. */
#pragma once

#include "netsetup/yard/yard.h"

/* Fails with -EINVAL for anything but a network namespace, and for the yard. */
MUST_CHECK int namespace_open(const struct yard *yard, const char *path, bool allows_host,
                              struct error *error);

/* Notes which one it is, in the sandbox's directory. */
MUST_CHECK int namespace_save_identity(const struct yard *yard, int namespace, int home,
                                       struct error *error);
/* Fails with -ENOLINK unless the path still leads to that one. */
MUST_CHECK int namespace_reopen(const struct yard *yard, const char *path, int home);
