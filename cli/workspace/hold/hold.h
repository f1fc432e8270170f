/*
 * Decides which paths in a folder are "held": a guest may not write them unless the user passes
 * --accept, because the host would run or trust their contents.
 *
 * Some paths are held by name (see lib/files/held.h). Others are specific to this folder: its
 * repositories' hooks and config, its policy files, and the targets of symlinks from any of these.
 */
#pragma once

#include "cli/base/options.h"
#include "cli/workspace/base/folder.h"

struct hold_rules {
    const struct host_folder *folder;
    /* path -> reason. Everything below such a path is held too. */
    json_t *held_paths;
    /* The same for their parent directories, which a file or a link must not replace. */
    json_t *held_parents;
    json_t *scanned;        /* the set of directories already scanned */
    json_t *with_head_file; /* the set of directories in which the guest has a file named HEAD */
    json_t *accepted;       /* an array of {given, path, is_used} */
    json_t *lockfiles;      /* the set of lockfiles that a policy names */
};

/* Reads --accept from `invocation`. `policy_files` comes from policy_files_list(), or is NULL. */
void hold_open(struct hold_rules *hold, const struct host_folder *folder,
               const struct invocation *invocation, const json_t *policy_files);
void hold_release(struct hold_rules *hold);

/* Scans a directory of the folder for a repository, and for symlinks with held names. */
void hold_scan_directory(struct hold_rules *hold, struct slice directory);
/* If a host symlink has a held name, holds its target too. */
void hold_add_link(struct hold_rules *hold, struct slice path);
/* Call this for each of the guest's paths, before calling hold_find_reason() on its siblings. */
void hold_add_guest_path(struct hold_rules *hold, struct slice path);

/* Returns why a file or a link at `path` is held, or NULL. Takes no account of --accept. */
const char *hold_find_reason(struct hold_rules *hold, struct slice path, bool is_link);
/* Whether an --accept covers the path. Marks each matching --accept as used. */
bool hold_accepts(struct hold_rules *hold, struct slice path);

/* Returns an --accept value that has matched nothing, or NULL. */
const char *hold_find_unused_accept(const struct hold_rules *hold,
                                    const struct invocation *invocation);
