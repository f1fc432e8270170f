/*
 * The files, each named by its SHA-256, and an SQLite index of their sizes and last use. A file
 * gets its name only once it is whole, verified and on the disk. Above the size limit the least
 * recently used go first; one that is being served lives on through its descriptor.
 */
#pragma once

#include "lib/base/database.h"
#include "lib/base/digest.h"
#include "lib/package/registry.h"

enum {
    URL_MAX = REGISTRY_URL_MAX + 3 * PACKAGE_PATH_MAX,
    PURL_MAX = 512,
};

struct store {
    struct database *database;
    int directory;
    uint64_t size, size_max;
    uint64_t clock; /* counts uses */
};

struct object {
    struct digest digest;
    uint64_t size;
};

/* What a key, usually a URL, last stood for. It goes with its object. */
struct entry {
    struct object object;
    char etag[128], last_modified[40]; /* upstream's, to ask whether it has changed */
    char purl[PURL_MAX];               /* empty for anything but a package */
};

MUST_CHECK int store_open(struct store *store, int home, uint64_t size_max, struct offload *offload,
                          struct error *error);

bool store_has(const struct store *store, const struct object *object);
/* Opens it to read, and counts that as a use. */
MUST_CHECK int store_read(struct store *store, const struct object *object);
MUST_CHECK int store_map(struct store *store, const struct object *object, struct slice *mapping);

bool store_find_entry(struct store *store, const char *key, struct entry *entry);
MUST_CHECK int store_put_entry(struct store *store, const char *key, const struct entry *entry);
void store_drop_entry(struct store *store, const char *key);

typedef void store_visitor(void *context, const char *key, const struct object *object);
/* The entries below a URL that are not packages, the most recently used first. */
void store_each_document(struct store *store, const char *url, store_visitor *visit, void *context);

/* A file on its way in. Writing and finishing are safe on any one thread. */
struct draft {
    int directory, fd;
    char name[32];
    struct hasher *hasher;
    struct object object; /* the digest is set by draft_finish() */
};

MUST_CHECK int draft_open(struct draft *draft, const struct store *store);
MUST_CHECK int draft_write(struct draft *draft, struct slice bytes);
void draft_finish(struct draft *draft);
/* Waits for the disk, so it is not for the loop. */
MUST_CHECK int draft_sync(const struct draft *draft);
MUST_CHECK int draft_read(const struct draft *draft);
MUST_CHECK int draft_commit(struct draft *draft, struct store *store);
/* Removes the file unless it was committed. Does nothing to a zeroed draft. */
void draft_close(struct draft *draft);
