/*
 * The slow part of removing a sandbox: ending its VM, deleting its link (some 30 ms, however many
 * go together) and its files. A forked child does it for all that have gathered, off the loop.
 */
#pragma once

#include "supervisor/supervisor.h"

/* Takes a link that has been cut off, and frees it. NULL only has the doomed links deleted. */
void reaper_take(struct supervisor *supervisor, struct link *link);

/* Starts on what has gathered, unless a reaper is at work. */
void reaper_run(struct supervisor *supervisor);

/* Returns false if the process was not the reaper. */
bool reaper_note_exit(struct supervisor *supervisor, pid_t pid, int wait_status);
