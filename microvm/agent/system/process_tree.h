/*
 * All the processes that come of one command, however they detach themselves. In a VM a tree is a
 * control group. Under bubblewrap there are none to be had, so its members are known by a resource
 * limit that Linux hands down and does not use.
 */
#pragma once

#include "microvm/protocol/frame.h"

#define CGROUP_MOUNT "/sys/fs/cgroup"

/* In the command's own process. */
MUST_CHECK int process_tree_enter(bool has_cgroups, uint32_t number, struct error *error);
void process_tree_kill(bool has_cgroups, uint32_t number);

/* The rest is for control groups. Together they get the memory that the agent does not need. */
MUST_CHECK int process_trees_prepare(struct error *error);
MUST_CHECK int process_trees_limit(uint32_t pids, struct error *error);
MUST_CHECK int process_trees_freeze(bool frozen, struct error *error);
/* For a clone, which numbers its commands anew beside what its original's have left running. */
void process_trees_new_generation(void);
enum failure_hint process_tree_find_failure_hint(uint32_t number);
/* In percent of their limit, without what the kernel could give back. */
unsigned process_trees_measure_memory(void);
/* Removes the empty ones. */
void process_trees_remove_empty(void);
