/*
 * Held files are those that would let a guest run code on the host: git's config and hooks, and
 * files that shells, editors and coding agents run automatically. Postern withholds them until the
 * user accepts them. This module recognizes them by name, at any depth and in any case. No I/O.
 */
#pragma once

#include "lib/base/slice.h"

/* The prefix of the pax comment on a held entry in a tar archive. The reason follows it. */
#define HELD_COMMENT "held: "

/* Returns the reason why a file or symlink at this path is held, or NULL if it is not held. */
const char *held_file_reason(struct slice path, bool is_link);

/*
 * git treats any directory that contains HEAD as a bare repository. Returns true if `path` would be
 * the config or a hook of such a repository, and sets `directory` to the one to check for HEAD.
 */
bool held_file_in_bare_repository(struct slice path, struct slice *directory);

#define HELD_BARE_REPOSITORY "git would take its directory for a repository"
