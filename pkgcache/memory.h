/* A package's hashes outlive its file, so that a change under the same version is always seen. */
#pragma once

#include "lib/package/purl.h"
#include "pkgcache/store.h"

/* `sums` is left with no kinds if there is no memory of the key. */
void memory_recall(struct store *store, const char *key, struct checksums *sums);
MUST_CHECK int memory_keep(struct store *store, const char *key, const char *purl,
                           const struct checksums *sums);
void memory_forget(struct store *store, const char *key);

/* Steps to the next key, from an empty one. */
bool memory_next(struct store *store, char key[KEY_MAX], char purl[PURL_MAX]);
