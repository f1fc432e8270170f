/*
 * A file that is being written and hashed before it enters the store. Any one thread may use a temp
 * file, but only the event loop may commit it.
 */
#pragma once

#include "pkgcache/store/store.h"

#define TEMP_FILE_SUFFIX ".part"

struct temp_file {
    const struct reservations *reservations;
    int directory, fd;
    char name[32]; /* empty while the file is closed */
    struct multi_hasher hasher;
    /* temp_file_finish() sets the digest and the checksums. */
    struct store_object object;
    struct checksums checksums;
};

/* Creates the file. SHA-256 is always computed; `kinds` has a bit for each further checksum. */
MUST_CHECK int temp_file_open(struct temp_file *temp, const struct cache_store *store,
                              unsigned kinds);
/* Fails with -ENOSPC if the file would exceed its share of the free disk space. */
MUST_CHECK int temp_file_write(struct temp_file *temp, struct slice bytes);
void temp_file_finish(struct temp_file *temp);
/* Blocks on the disk, so call it on a helper thread. */
MUST_CHECK int temp_file_sync(const struct temp_file *temp);
/* Returns a new read-only descriptor, which the caller closes. */
MUST_CHECK int temp_file_open_to_read(const struct temp_file *temp);
MUST_CHECK int temp_file_commit(struct temp_file *temp, struct cache_store *store);
/* Deletes the file unless it was committed. A zeroed temp file is accepted. */
void temp_file_close(struct temp_file *temp);
