/*
 * A sandbox's control groups. With version 2 it has one, below the config's vm.cgroup. With version
 * 1 it has one for each controller, below this process's own, whose limits so still hold.
 *
 * Their paths are noted in the sandbox's directory, `home`, before they are made. So whoever comes
 * later can measure and remove them.
 */
#pragma once

#include "lib/base/error.h"

struct cgroup_limits {
    uint32_t cpu_millis, pids;
    uint64_t memory;
};

struct cgroup_host {
    const char *process; /* a directory like /proc/self */
    const char *parent;  /* for version 2, from the top of the hierarchy */
};

/* 1 or 2; or 0 if the host has no hierarchy with all the controllers that are needed. */
int cgroup_version(const struct cgroup_host *host);

MUST_CHECK int cgroup_make(const struct cgroup_host *host, int directory, const char *name,
                           const struct cgroup_limits *limits, struct error *error);

/* For a process with one thread. */
MUST_CHECK int cgroup_enter(int directory, struct error *error);

/* With version 2, moves this process to where stopping the gateway's service does not end it. */
void cgroup_enter_refuge(int directory);

/* For a process that is about to lose sight of the file system. Each may be -1. */
struct cgroup_gauges {
    int memory_events, pid_events, freezer, cpu_usage, memory_usage;
    bool is_unified;
};

struct cgroup_gauges cgroup_open_gauges(int directory);
uint64_t cgroup_count_memory_kills(const struct cgroup_gauges *files);
uint64_t cgroup_count_refused_forks(const struct cgroup_gauges *files);
uint64_t cgroup_count_cpu_us(const struct cgroup_gauges *files);
/* What the kernel could not give back. */
uint64_t cgroup_count_memory_held(const struct cgroup_gauges *files);
MUST_CHECK int cgroup_freeze(const struct cgroup_gauges *files, bool frozen);

/* Zeros for what cannot be told. */
void cgroup_measure(int directory, uint64_t *cpu_us, uint64_t *memory_peak);

/* Kills what is in them, and does not wait. */
void cgroup_kill(int directory);

/* Kills what is in them. Waits for up to ten seconds. */
MUST_CHECK int cgroup_remove(int directory);
