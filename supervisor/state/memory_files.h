/*
 * Copies in /dev/shm of the mapped files that proxyd writes: its audit ring, and each sandbox's
 * usage counters. A write to a mapped file blocks while the file's disk is frozen or stalled, which
 * would stall every tunnel. The copies outlive all processes, as the originals do.
 *
 * The copies are written back when the gateway stops, and the counters also every few seconds. If
 * /dev/shm has no room for a copy, a symbolic link to the original takes its place.
 */
#pragma once

#include "supervisor/state/directory.h"

/* Shares the directory with the copies: see reservations.h. */
#define RESERVATIONS_FILE "promises"

struct memory_files {
    const struct state_directory *state;
    char path[48];
    int directory; /* negative until it is opened, and if /dev/shm cannot be used */
    pid_t saver;   /* the child that is writing the counters back, or 0 */
    uint64_t next_save_ms;
};

/* Until memory_files_open() succeeds, every function here uses the originals. */
void memory_files_init(struct memory_files *files, const struct state_directory *state);

/* Call it after state_prepare(). An unusable /dev/shm is logged, and is not an error. */
void memory_files_open(struct memory_files *files);
/* The same, with the `directory` of the gateway being taken over, which may see another /dev/shm.
 */
void memory_files_inherit(struct memory_files *files, int directory);

/* Puts every ring in the directory. Call it while no auditd runs. */
MUST_CHECK int memory_files_provide_rings(const struct memory_files *files, struct error *error);

/* The directory in which workers are to open their rings. The descriptor is borrowed. */
int memory_files_ring_directory(const struct memory_files *files);

/*
 * Each returns a descriptor of the usage counters of the sandbox whose directory is `home`. The
 * first creates them if necessary, with room for `names` names. The second opens them read-only.
 */
MUST_CHECK int memory_files_make_counters(const struct memory_files *files, const char *id,
                                          int home, uint32_t names);
MUST_CHECK int memory_files_open_counters(const struct memory_files *files, const char *id,
                                          int home);
void memory_files_remove_counters(const struct memory_files *files, const char *id);

/* Call it on each tick. When a save is due, it forks a child that writes the counters back. */
void memory_files_save_counters(struct memory_files *files);

/* Returns false if `pid` was not that child. */
bool memory_files_handle_exit(struct memory_files *files, pid_t pid);

/*
 * Writes the copies back and removes them, once no worker is left. If that fails, the copies stay
 * for the next start. With `keeps_reservations`, RESERVATIONS_FILE stays in any case.
 */
void memory_files_close(struct memory_files *files, bool keeps_reservations);
