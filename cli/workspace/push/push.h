/*
 * Sends the host's changes since the last sync to a sandbox. A push never overwrites a guest's
 * change: the guest replaces a file only if it still has the expected stamp.
 */
#pragma once

#include "cli/workspace/base/report.h"
#include "cli/workspace/guest/changes.h"

/* A host file that differs from the baseline. */
struct outgoing_file {
    struct slice path;
    /* `host.guest_stamp` is set once the guest has applied the file */
    struct baseline_entry base, host;
    /* the guest has changed the file too, or its HEAD cannot move */
    bool is_left_out;
    bool is_applied;
};

struct workspace_push {
    struct workspace_session *session;
    struct guest_changes guest;
    struct buffer storage;
    struct outgoing_file *files; /* sorted by path_compare() */
    size_t count;
    /* Arrays for export_walk(). The objects are sent first, and the refs and indexes last. */
    json_t *object_trees, *state_trees;
    struct buffer edits;
    json_t *applied; /* owns the paths that `edits` points to */
    struct change_report report;
};

/*
 * Gives in `difference` what the push added to the guest's fingerprint. The caller releases `push`,
 * even on failure.
 */
MUST_CHECK int push_run(struct workspace_push *push, struct workspace_session *session,
                        uint64_t *difference, struct error *error);
void push_release(struct workspace_push *push);

/* history.c: plans the push of the repository at `path`. */
MUST_CHECK int push_plan_repository(struct workspace_push *push, const char *path,
                                    struct error *error);
