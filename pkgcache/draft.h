/* A file on its way into the store. All but committing is safe on any one thread. */
#pragma once

#include "pkgcache/store.h"

#define DRAFT_SUFFIX ".part"

struct draft {
    const struct promises *promises;
    int directory, fd;
    char name[32]; /* empty while it is closed */
    struct summer summer;
    /* draft_finish() sets the digest and the checksums. */
    struct object object;
    struct checksums checksums;
};

/* It computes SHA-256, and the other `kinds`. */
MUST_CHECK int draft_open(struct draft *draft, const struct store *store, unsigned kinds);
/* Fails with -ENOSPC before it takes more than its share of the disk. */
MUST_CHECK int draft_write(struct draft *draft, struct slice bytes);
void draft_finish(struct draft *draft);
/* Waits for the disk, so it is not for the loop. */
MUST_CHECK int draft_sync(const struct draft *draft);
MUST_CHECK int draft_read(const struct draft *draft);
MUST_CHECK int draft_commit(struct draft *draft, struct store *store);
/* Removes the file unless it was committed. Does nothing to a zeroed draft. */
void draft_close(struct draft *draft);
