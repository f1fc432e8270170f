/*
 * The config's keys that a reload cannot apply, because processes and sockets were created with
 * them. A reload keeps their running values, and names those that the file has changed.
 */
#pragma once

#include "lib/base/buffer.h"
#include "lib/ipc/protocol/supervisor_worker.h"

/* The contents of the files that workers read only when they start. */
struct fixed_files {
    struct digest extra_roots, ca;
};

struct fixed_files fixed_files_digest(const struct config *config);

/*
 * Copies the fixed keys from `running` to `reloaded`, and adds to `changed` the names of those that
 * differed, separated by commas. `at_start` is the digest of the files when the gateway started.
 */
void settings_keep_fixed(const struct settings *running, const struct fixed_files *at_start,
                         struct settings *reloaded, struct buffer *changed);
