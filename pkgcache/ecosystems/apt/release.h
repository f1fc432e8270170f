/*
 * Parses a Release or InRelease file, which lists a suite's indexes with their hashes. The guest's
 * apt checks the signature; Postern checks the indexes against the hashes.
 */
#pragma once

#include "pkgcache/store/store.h"

struct apt_release {
    struct slice fields;
    struct slice files; /* the lines of the SHA256 field */
};

struct apt_release release_parse(struct slice text);

/* Takes the next valid "HASH SIZE NAME" line off `lines`. */
bool release_next_file(struct slice *lines, struct slice *name, struct store_object *object);

/* Looks up a file. `name` is relative to the Release, and may be DIRECTORY/by-hash/KIND/HASH. */
bool release_find(const struct apt_release *release, struct slice name,
                  struct store_object *object);

bool release_offers_by_hash(const struct apt_release *release);
