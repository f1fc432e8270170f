/*
 * Sending what the host has changed since it lent the folder. No change of the guest's is ever
 * overwritten: each file is replaced only if it is still as the guest's list had it.
 */
#pragma once

#include "cli/workspace/base/report.h"
#include "cli/workspace/guest/changes.h"

/* A file of the folder that differs from the baseline. */
struct outgoing_file {
    struct slice path;
    struct baseline_entry base, host; /* the host's has no guest_stamp yet */
    bool is_left_out;                 /* the guest has changed it too, or its HEAD cannot follow */
    bool is_applied;
};

struct workspace_push {
    struct workspace_session *session;
    struct guest_changes guest;
    struct buffer storage;
    struct outgoing_file *files; /* in the order of path_compare() */
    size_t count;
    /* Arrays as git/export.h has them: objects, which are sent first, and refs and indexes. */
    json_t *object_trees, *state_trees;
    struct buffer edits;
    json_t *applied; /* keeps the paths of `edits` */
    struct change_report report;
};

/* `difference` is what the push has added to the guest's fingerprint. Release it, whatever the
 * result. */
MUST_CHECK int push_run(struct workspace_push *push, struct workspace_session *session,
                        uint64_t *difference, struct error *error);
void push_release(struct workspace_push *push);

/* history.c: plans the repository at that path. */
MUST_CHECK int push_plan_repository(struct workspace_push *push, const char *path,
                                    struct error *error);
