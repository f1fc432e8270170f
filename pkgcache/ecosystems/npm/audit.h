/*
 * Answers npm's audit requests from the table of advisories. The source is the request's body,
 * which may be compressed. A body that is not understood is an error, and never a clean report.
 */
#pragma once

#include "pkgcache/index/catalog.h"

/* For {NAME: [VERSION, ...]}, which npm, Bun and Yarn 2 and later send. */
transform_function npm_audit_bulk;
/* For a tree of `dependencies`, which Yarn 1, pnpm and npm 6 send. */
transform_function npm_audit_tree;
