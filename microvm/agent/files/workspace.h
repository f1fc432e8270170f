/*
 * The transfers that keep a guest's directory in sync with one on the host. They act for the
 * sandbox's owner, so they bypass the guest user's permissions.
 */
#pragma once

#include "microvm/agent/system/account.h"

/*
 * Writes the directory's manifest (lib/files/manifest.h) to stdout. A missing directory is empty.
 */
MUST_CHECK int workspace_write_manifest(const char *path, const struct guest_account *user,
                                        struct error *error);

/*
 * Writes the sum of the fingerprints of `paths` to stdout, in hexadecimal. The list ends with NULL,
 * and may name plain files too.
 */
MUST_CHECK int workspace_write_fingerprint(char *const *paths, const struct guest_account *user,
                                           struct error *error);

/*
 * Opens `path`, which may be relative to the user's home. If the path contains a symbolic link,
 * which the user may have planted, this process first switches to that user.
 */
MUST_CHECK int workspace_open(const char *path, const struct guest_account *user, int flags);
