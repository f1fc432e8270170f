/*
 * Adding to a workspace's `guarded`: where a path ends and each link on its way, as far as those
 * are in the folder. A path need not exist, and starts at the absolute `base` unless it is
 * absolute.
 */
#pragma once

#include "cli/workspace/workspace.h"

void guard_path(struct workspace *workspace, const char *base, struct slice path);

/* Also where each of its entries leads. */
void guard_directory(struct workspace *workspace, const char *base, struct slice path);
