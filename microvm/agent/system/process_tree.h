/*
 * All the processes that come of one command, however they detach themselves. In a VM a tree is a
 * control group. Under bubblewrap there are none to be had, so its members are known by a resource
 * limit that Linux hands down and does not use.
 */
#pragma once

#include "microvm/protocol/frame.h"

#define TREE_MOUNT "/sys/fs/cgroup"

/* In the command's own process. */
MUST_CHECK int tree_enter(bool has_groups, uint32_t number, struct error *error);
void tree_kill(bool has_groups, uint32_t number);

/* The rest is for control groups. Together they get the memory that the agent does not need. */
MUST_CHECK int trees_prepare(struct error *error);
MUST_CHECK int trees_limit(uint32_t pids, struct error *error);
MUST_CHECK int trees_freeze(bool frozen, struct error *error);
/* For a clone, which numbers its commands anew beside what its original's have left running. */
void trees_begin_era(void);
enum trouble tree_find_trouble(uint32_t number);
/* In percent of their limit, without what the kernel could give back. */
unsigned trees_measure_memory(void);
/* Removes the empty ones. */
void trees_tidy(void);
