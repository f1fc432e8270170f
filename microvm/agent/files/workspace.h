/*
 * The transfers that keep a directory in step with one of the host's. They are for the sandbox's
 * owner, so they pass over its user's permissions. Each takes the directory's path.
 */
#pragma once

#include "microvm/agent/system/account.h"

/* Writes its manifest: see lib/files/manifest.h. One that is missing is empty. */
MUST_CHECK int workspace_write_manifest(const char *path, const struct guest_account *user,
                                        struct error *error);

/* Writes the sum of their fingerprints, in hexadecimal. A NULL ends the paths, of files too. */
MUST_CHECK int workspace_write_fingerprint(char *const *paths, const struct guest_account *user,
                                           struct error *error);

/*
 * Opens a path that may start from the user's home. Where that takes a link, which the user may
 * have planted, this process becomes the user first.
 */
MUST_CHECK int workspace_open(const char *path, const struct guest_account *user, int flags);
