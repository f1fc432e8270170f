/*
 * Remembers which version of a document each sandbox was last given. The files that the document
 * lists are then served to match that version, even after the registry has published a newer one.
 */
#pragma once

#include "pkgcache/pkgcache.h"

void document_pins_set(struct cache_sandbox *sandbox, const char *url,
                       const struct store_object *object);
bool document_pins_find(const struct cache_sandbox *sandbox, const char *url,
                        struct store_object *object);
void document_pins_clear(struct cache_sandbox *sandbox);
