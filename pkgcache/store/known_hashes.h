/*
 * Remembers the hashes of every package file that was ever stored, even after eviction, so that a
 * registry cannot change a published version unnoticed.
 */
#pragma once

#include "lib/package/purl.h"
#include "pkgcache/store/store.h"

/* Leaves `sums` empty if the key is unknown. */
void known_hashes_find(struct cache_store *store, const char *key, struct checksums *sums);
MUST_CHECK int known_hashes_save(struct cache_store *store, const char *key, const char *purl,
                                 const struct checksums *sums);
void known_hashes_forget(struct cache_store *store, const char *key);

/* Advances `key` to the next known key. Start with an empty key. Returns false at the end. */
bool known_hashes_next(struct cache_store *store, char key[KEY_MAX], char purl[PURL_MAX]);
