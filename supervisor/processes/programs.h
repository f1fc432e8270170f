/*
 * The workers' programs, as they were when the supervisor started. An upgrade replaces the files,
 * and a worker of another build could not talk to this supervisor or to its peers.
 */
#pragma once

#include "lib/base/error.h"
#include "lib/ipc/protocol/role.h"

enum {
    PROGRAM_FOLLOWER = ROLE_EXPORTER + 1, /* the others are numbered by their role */
    PROGRAM_COUNT,
};

struct worker_programs {
    int files[PROGRAM_COUNT]; /* -1 for a program that is missing */
};

void programs_open(struct worker_programs *programs);

/* Gives the path by which to start the program: its usual one, unless that has been replaced. */
MUST_CHECK int programs_find(const struct worker_programs *programs, unsigned program, char *path,
                             size_t size, struct error *error);
