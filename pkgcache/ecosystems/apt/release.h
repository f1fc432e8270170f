/*
 * A Release or InRelease file, which lists a suite's indexes with their hashes. Its signature is
 * the guest's apt's to check; Postern holds everything below it to what it says.
 */
#pragma once

#include "pkgcache/store.h"

struct release {
    struct slice fields;
    struct slice files; /* the lines of its SHA256 field */
};

struct release release_parse(struct slice text);

/* Takes the next valid "HASH SIZE NAME" off such lines. */
bool release_next_file(struct slice *lines, struct slice *name, struct object *object);

/* `name` is relative to the Release, and may be one of the form DIRECTORY/by-hash/KIND/HASH. */
bool release_find(const struct release *release, struct slice name, struct object *object);

bool release_offers_by_hash(const struct release *release);
