/*
 * The supervisor: the gateway's root process. It builds the yard, creates the sandboxes' links and
 * listeners, and runs the other processes. It reads nothing from a guest or from the network.
 *
 * subsystems.h has one struct of each subsystem, supervisor.c connects them, and startup.c opens
 * them. Each folder depends only on those above it in this list, and reports to supervisor.c
 * through return values or callbacks:
 *
 *     state/      the state directory, its copies in /dev/shm, and the supervisor's audit records
 *     settings/   the config and the named policies, and which process receives which settings
 *     processes/  the workers and their descriptors, keepers, the image builder, the secret holder
 *     sandboxes/  the table of links, control's requests about them, drift checks and deletion
 *     take_over/  replacing a running gateway, and being replaced
 */
#pragma once

#include <stdbool.h>

enum supervisor_mode {
    SUPERVISOR_SERVE,
    SUPERVISOR_SERVE_UNTIL_IDLE,
    SUPERVISOR_TAKE_OVER,
    SUPERVISOR_CHECK_TAKE_OVER, /* only exits with the status that says if a restart is needed */
    SUPERVISOR_SELF_TEST,       /* see self_test.h */
    /*
     * A read-only gateway, for a command such as `postern log` that finds no gateway running. It
     * runs control, and either the reader or pkgcache. It takes no lock, serves only the unnamed
     * socket that it inherits from the command, and exits with the command. It has no yard and no
     * auditd, its workers cannot write to their directories, and control works on an in-memory copy
     * of the database. So it is safe to start on a live state directory, or on a copy of one.
     */
    SUPERVISOR_READ_LOG,
    SUPERVISOR_READ_CACHE,
};

enum {
    SUPERVISOR_EXIT_BAD_INPUT = 2,
    SUPERVISOR_EXIT_NEEDS_RESTART = 3, /* the running gateway cannot be taken over */
};

/* Runs until the gateway stops, and returns the exit status. `config_path` is absolute or NULL. */
int supervisor_run(enum supervisor_mode mode, const char *state_path, const char *config_path);
