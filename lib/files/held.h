/*
 * The files that would give a guest power on the host: git's config and hooks, and what shells,
 * editors and coding agents run without being asked. They are known here by name, at any depth and
 * in any letter case. No I/O.
 */
#pragma once

#include "lib/base/slice.h"

/* How a tar archive's comment on such an entry begins. The reason follows. */
#define HELD_COMMENT "held: "

/* Why a file or a link at this path is held, or NULL if it is not. */
const char *held_explain(struct slice path, bool is_link);

/*
 * git takes any directory that has a HEAD for a repository. For a path that would then make git run
 * something, this gives the directory.
 */
bool held_if_in_bare_repository(struct slice path, struct slice *directory);

#define HELD_BARE_REPOSITORY "git would take its directory for a repository"
