/*
 * The slow part of removing a sandbox: killing its VM, and deleting its files and its interface.
 * The kernel takes some 30 ms to delete interfaces, however many it deletes at once. So a forked
 * child does this work off the event loop, for all the sandboxes that are waiting.
 */
#pragma once

#include "lib/ipc/channel.h"
#include "supervisor/sandboxes/links.h"
#include "supervisor/state/reservations.h"

/* The owner fills in the first group of members. */
struct link_reaper {
    const struct yard *yard;
    const struct state_directory *state;
    const struct memory_files *memory_files;
    const struct reservation_file *reservations;
    struct channel *control;

    pid_t pid;           /* of the child, or 0 */
    struct list waiting; /* links for the next child */
    struct list batch;   /* links that the child has been given */
    bool needs_run;      /* there are orphaned interfaces, or the last run failed */
};

/* Takes a disconnected link. Once it is deleted, control gets MESSAGE_LINK_REMOVED. */
void reaper_add_link(struct link_reaper *reaper, struct sandbox_link *link);

/* Call it after putting an interface that has no link in YARD_PENDING_DELETE_GROUP. */
void reaper_add_interface(struct link_reaper *reaper);

/* Forks a child if there is work and none is running. Call it on each tick, to retry failures. */
void reaper_run(struct link_reaper *reaper);

static inline bool reaper_is_running(const struct link_reaper *reaper)
{
    return reaper->pid > 0;
}

/* Returns false if `pid` was not the reaper's child. */
bool reaper_handle_exit(struct link_reaper *reaper, pid_t pid, int wait_status);
