/*
 * A sandbox's control groups. With cgroup v2 a sandbox has one, below the config's vm.cgroup. With
 * v1 it has one for each controller, below this process's own, whose limits therefore still apply.
 *
 * The paths are saved in the sandbox's `directory` before the cgroups are created, so that any
 * later process can measure and remove them, even after a crash.
 */
#pragma once

#include "lib/base/error.h"

struct cgroup_limits {
    uint32_t cpu_millis, pids;
    uint64_t memory;
};

struct cgroup_host {
    const char *proc_directory; /* /proc/self, or a test's imitation of it */
    const char *parent;         /* v2 only: relative to the root of the hierarchy */
};

/* Returns 1 or 2, or 0 if the host lacks a controller that Postern needs. */
int cgroup_version(const struct cgroup_host *host);

MUST_CHECK int cgroup_create(const struct cgroup_host *host, int directory, const char *name,
                             const struct cgroup_limits *limits, struct error *error);

/* Moves the calling process into the sandbox's cgroups. The process must be single-threaded. */
MUST_CHECK int cgroup_enter(int directory, struct error *error);

/*
 * With v2, moves this process into the shared "keepers" cgroup, so that it survives a stop of the
 * gateway's service.
 */
void cgroup_enter_keepers(int directory);

/*
 * Open cgroup files, for a keeper that is about to lose access to the file system. Each may be -1.
 */
struct cgroup_files {
    int memory_events, pid_events, freezer, cpu_usage, memory_usage;
    bool is_unified;
};

struct cgroup_files cgroup_open_files(int directory);
uint64_t cgroup_count_memory_kills(const struct cgroup_files *files);
uint64_t cgroup_count_refused_forks(const struct cgroup_files *files);
uint64_t cgroup_count_cpu_us(const struct cgroup_files *files);
/* Anonymous and shared memory, in bytes, which the kernel cannot reclaim. */
uint64_t cgroup_count_unreclaimable_memory(const struct cgroup_files *files);
MUST_CHECK int cgroup_freeze(const struct cgroup_files *files, bool frozen);

/* Reads total CPU time and peak memory. A value that is unavailable is set to 0. */
void cgroup_read_usage(int directory, uint64_t *cpu_us, uint64_t *memory_peak);

/* Kills the processes in the cgroups, without waiting for them. */
void cgroup_kill(int directory);

/* Kills the processes and removes the cgroups. Blocks for up to ten seconds. */
MUST_CHECK int cgroup_remove(int directory);
