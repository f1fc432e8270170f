/*
 * Which paths in a folder a guest may not write unless the user accepts them. They are those that
 * lib/files/held.h knows by name, and those that are special in this folder: where its repositories
 * keep their hooks and config, the files that policies come from, and whatever a link leads to
 * from any of these.
 */
#pragma once

#include "cli/base/options.h"
#include "cli/workspace/base/folder.h"

struct hold_rules {
    const struct host_folder *folder;
    /* From each path to the reason. What is below one is guarded too. */
    json_t *held_paths;
    /* The same for their directories, which a file or a link must not replace. */
    json_t *held_parents;
    json_t *scanned;        /* the set of the directories that have been searched for such paths */
    json_t *with_head_file; /* the set of the directories in which the guest has a file HEAD */
    json_t *accepted;       /* an array of {given, path, is_used} */
    json_t *lockfiles;      /* the set of those that a policy names */
};

/* `policy_files` is what policy_files_list() gives, and may be NULL. The flags are --accept. */
void hold_open(struct hold_rules *hold, const struct host_folder *folder,
               const struct invocation *invocation, const json_t *policy_files);
void hold_release(struct hold_rules *hold);

/* Looks for a repository and for links in that directory of the folder. */
void hold_scan_directory(struct hold_rules *hold, struct slice directory);
/* For a link of the host's, in case its name is held. */
void hold_add_link(struct hold_rules *hold, struct slice path);
/* For each of the guest's paths, before hold_explain() is asked about those beside it. */
void hold_add_guest_path(struct hold_rules *hold, struct slice path);

/* Why a file or a link at that path is held, accepted or not; or NULL. */
const char *hold_find_reason(struct hold_rules *hold, struct slice path, bool is_link);
bool hold_accepts(struct hold_rules *hold, struct slice path);

/* An --accept that has matched nothing, or NULL. */
const char *hold_find_unused_accept(const struct hold_rules *hold,
                                    const struct invocation *invocation);
