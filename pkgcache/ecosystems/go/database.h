/* Asks Go's checksum database, directly or through the registry. */
#pragma once

#include "pkgcache/request/handler.h"

/* Locates `path` in a database. Fails with -ENOENT if the registry has no such database. */
MUST_CHECK int go_locate_in_database(const struct request_run *run, struct slice database,
                                     struct slice path, struct cache_location *location);

struct go_record {
    uint64_t number;    /* its place in the log, from 1; 0 if the answer gives none */
    uint64_t stored_us; /* when the gateway fetched it */
    struct slice text;  /* a mapping */
};

/* Takes an escaped name and version. Fails with -ENOENT if the database does not know them. */
MUST_CHECK int go_record_open(struct go_record *record, const struct request_run *run,
                              const char *name, struct slice version);
void go_record_close(struct go_record *record);

/* Adds the record's hash of the package's zip or go.mod. Returns false if it has none. */
bool go_record_add_hash(const struct go_record *record, struct package *package);
