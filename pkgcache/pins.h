/*
 * Which version of a document each sandbox was last given. What that document vouches for is then
 * served to match it, even after the registry has moved on.
 */
#pragma once

#include "pkgcache/pkgcache.h"

void pins_set(struct customer *customer, const char *url, const struct object *object);
bool pins_find(const struct customer *customer, const char *url, struct object *object);
void pins_clear(struct customer *customer);
