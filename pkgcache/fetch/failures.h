/*
 * Remembers a registry's refusals for a short time, so that guests which retry do not reach it. A
 * 429 holds back every request to that registry, and any other refusal only the same request.
 */
#pragma once

#include "pkgcache/http/transfer.h"

/* Notes how the transfer for the store's `key` failed, if that is worth remembering. */
void failures_note(const char *key, const struct cache_transfer *transfer);
/* If the transfer should not be made, gives it the remembered error and returns true. */
bool failures_apply(const char *key, struct cache_transfer *transfer);

/* These two are for a file that a fresh index does not list. */
void failures_note_unlisted(struct pkgcache *cache, const char *key);
bool failures_is_unlisted(struct pkgcache *cache, const char *key);

/* Forgets all but the registries' requests to wait. Call it when credentials may have changed. */
void failures_forget(struct pkgcache *cache);
