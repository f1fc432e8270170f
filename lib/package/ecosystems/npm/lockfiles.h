/* The lockfiles of npm's clients, and what their readers share. */
#pragma once

#include "lib/package/client/client.h"

lockfile_function npm_read_package_lock, npm_read_pnpm_lock, npm_read_yarn_lock, npm_read_bun_lock;

/* Splits NAME@REST. A scoped name starts with an '@' of its own. */
bool npm_cut_name(struct slice text, struct slice *name, struct slice *rest);

/*
 * Adds a dependency whose `source` is a version, an alias like npm:NAME@VERSION, a URL, a
 * repository or a local path. `integrity` holds its hashes, separated by spaces. Returns 1 if that
 * gives a pin, and 0 if not.
 */
MUST_CHECK int npm_add_dependency(struct lockfile_reader *reader, struct slice name,
                                  struct slice source, struct slice integrity);
