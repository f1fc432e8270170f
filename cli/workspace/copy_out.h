/* Copies files out of a sandbox like `cp -r`, except for held files (see hold/hold.h). */
#pragma once

#include "cli/workspace/base/report.h"

struct copy_out {
    const char *local;
    /* the copy takes the name `local` even if that is a directory by now, as on a retry */
    bool replaces_local;
    const json_t *policy_files;   /* see hold/policy_files.h; may be NULL */
    struct change_report *report; /* gets an entry for each withheld file */
    size_t copied;                /* output: the number of files and links copied */
};

/* Fails with -ENOENT if the guest has no such path. */
MUST_CHECK int copy_out(const struct remote_path *remote, struct copy_out *copy,
                        struct error *error);
