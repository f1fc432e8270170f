/*
 * A process tree is every process that descends from one command, even after it detaches. In a VM a
 * tree is a cgroup. Under bubblewrap the agent has no cgroups, so it marks a tree with a value of
 * RLIMIT_LOCKS, which Linux passes to children and otherwise ignores.
 */
#pragma once

#include "microvm/protocol/frame.h"

#define CGROUP_MOUNT "/sys/fs/cgroup"

/* Call it in the command's own process. */
MUST_CHECK int process_tree_enter(bool has_cgroups, uint32_t number, struct error *error);
void process_tree_kill(bool has_cgroups, uint32_t number);

/*
 * The functions below need cgroups. This one limits all commands together to the memory that the
 * agent does not need.
 */
MUST_CHECK int process_trees_prepare(struct error *error);
MUST_CHECK int process_trees_limit(uint32_t pids, struct error *error);
MUST_CHECK int process_trees_freeze(bool frozen, struct error *error);
/*
 * A clone numbers its commands from the start, so their cgroups need names that differ from those
 * of the original's background processes.
 */
void process_trees_new_generation(void);
enum failure_hint process_tree_find_failure_hint(uint32_t number);
/* Memory in use as a percentage of the limit, not counting reclaimable cache. */
unsigned process_trees_measure_memory(void);
void process_trees_remove_empty(void);
