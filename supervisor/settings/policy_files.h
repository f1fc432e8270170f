/*
 * Reads the named policies for control, which cannot open their files, and polls them for changes.
 */
#pragma once

#include "lib/config/config.h"

struct policy_files {
    int sealed;               /* the policies as sealed JSON, or -1 before the first read */
    struct json_t *lockfiles; /* the lockfiles that the policies name, which are polled too */
    uint64_t signature;       /* of the files when they were last read */
    uint64_t new_signature;   /* of a change that only one poll has seen so far, or 0 */
    unsigned ticks;
};

/* Reads the files, and replaces `sealed`. After a failure, `sealed` keeps the earlier policies. */
MUST_CHECK int policy_files_read(struct policy_files *files, const struct config *config,
                                 struct error *error);

/*
 * Call it on each tick. Returns true when the files should be read again: they have changed, and
 * then stayed the same for two polls. A half-written policy could allow more than the whole one.
 */
bool policy_files_poll(struct policy_files *files, const struct config *config);
