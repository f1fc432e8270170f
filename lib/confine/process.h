/* Starting other programs. */
#pragma once

#include <sys/types.h>

#include "lib/base/error.h"

enum {
    PROCESS_DESCRIPTORS_MAX = 20
};

struct process_options {
    const char *const *arguments;   /* the first is the program's path */
    const char *const *environment; /* NULL to inherit this process's */
    /* The child's descriptors 0, 1, 2 and so on. A negative one becomes /dev/null. */
    const int *descriptors;
    size_t descriptor_count;
    bool own_session;
    bool dies_with_parent;
    /* Runs in the child, with its descriptors in place, just before exec. */
    int (*prepare)(const void *context, struct error *error);
    const void *context;
};

/*
 * Fills `kept` with this process's environment variables that start with one of the space-separated
 * `prefixes`, in any letter case. A NULL ends the list.
 */
void process_filter_environment(const char *prefixes, const char **kept, size_t size);

/* Returns the child's id. A child that cannot exec says why on its stderr and exits with 127. */
MUST_CHECK pid_t process_start(const struct process_options *launch, struct error *error);

/* Waits, and returns the status as a shell shows it: 128 plus the number for a signal. */
int process_wait(pid_t pid);

/* Finds a program by name and runs it to completion, with its output on this process's stderr. */
MUST_CHECK int process_run(const char *const *arguments, struct error *error);

/* Whether a thread is in uninterruptible sleep, by its `stat` file in /proc. Allocates nothing. */
bool process_is_waiting_for_disk(int directory, const char *stat_path);

/* Finds one of Postern's own programs or files, which are installed in one directory. */
MUST_CHECK int process_find_own_program(const char *name, char *path, size_t size,
                                        struct error *error);
