/* Copying from a sandbox as `cp -r` does, but for the files that are held: see workspace/hold.h. */
#pragma once

#include "cli/workspace/base/report.h"

struct copy_out {
    const char *local;
    bool replaces_local; /* also if that is a directory by now, as when a copy is made again */
    const json_t *policy_files;   /* as workspace/policy_files.h has them; may be NULL */
    struct change_report *report; /* is told of each file that is withheld */
    size_t copied;                /* counts the files and links */
};

/* Fails with -ENOENT if the guest has no such path. */
MUST_CHECK int copy_out(const struct remote_path *remote, struct copy_out *copy,
                        struct error *error);
