/*
 * The mapped files that proxyd writes: its ring, and each sandbox's tally. A write to a mapped file
 * waits while its disk is frozen or stalled, and every tunnel would wait with it. So proxyd is
 * given copies in /dev/shm, which outlive all processes as the files in the state directory do.
 *
 * The copies are written back when the gateway stops, and the tallies also every few seconds. Where
 * /dev/shm has no room for a copy, a link to the original takes its place.
 */
#pragma once

#include "supervisor/supervisor.h"

/* After the rings have been made in `disk_rings`. Sets the supervisor's `rings_directory`. */
MUST_CHECK int memory_files_open(struct supervisor *supervisor, struct error *error);

/* As tally_create(), for the sandbox whose directory is `home`. */
MUST_CHECK int memory_files_make_tally(struct supervisor *supervisor, const char *id, int home,
                                       uint32_t names);
/* To read. */
MUST_CHECK int memory_files_open_tally(const struct supervisor *supervisor, const char *id,
                                       int home);
void memory_files_remove_tally(const struct supervisor *supervisor, const char *id);

/* Call it with each tick. A child process does the writing. */
void memory_files_save_tallies(struct supervisor *supervisor);
bool memory_files_note_exit(struct supervisor *supervisor, pid_t pid);

/* Once no worker is left: writes all the copies back, and removes them. */
void memory_files_close(struct supervisor *supervisor);
