/*
 * Remembers which version of a document each sandbox was last given. The files that the document
 * lists are then served to match that version, even after the registry has published a newer one.
 */
#pragma once

#include "pkgcache/pkgcache.h"

void pins_set(struct customer *customer, const char *url, const struct object *object);
bool pins_find(const struct customer *customer, const char *url, struct object *object);
void pins_clear(struct customer *customer);
