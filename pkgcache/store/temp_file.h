/*
 * A file that is being written and hashed before it enters the store. Any one thread may use a temp
 * file, but only the event loop may commit it.
 */
#pragma once

#include "pkgcache/store/store.h"

#define DRAFT_SUFFIX ".part"

struct draft {
    const struct promises *promises;
    int directory, fd;
    char name[32]; /* empty while the file is closed */
    struct summer summer;
    /* temp_file_finish() sets the digest and the checksums. */
    struct object object;
    struct checksums checksums;
};

/* Creates the file. SHA-256 is always computed; `kinds` has a bit for each further checksum. */
MUST_CHECK int draft_open(struct draft *draft, const struct store *store, unsigned kinds);
/* Fails with -ENOSPC if the file would exceed its share of the free disk space. */
MUST_CHECK int draft_write(struct draft *draft, struct slice bytes);
void draft_finish(struct draft *draft);
/* Blocks on the disk, so call it on a helper thread. */
MUST_CHECK int draft_sync(const struct draft *draft);
/* Returns a new read-only descriptor, which the caller closes. */
MUST_CHECK int draft_read(const struct draft *draft);
MUST_CHECK int draft_commit(struct draft *draft, struct store *store);
/* Deletes the file unless it was committed. A zeroed temp file is accepted. */
void draft_close(struct draft *draft);
