/*
 * The catalog of one commit of a repository, from the Hub's description of that revision.
 *
 * The item HUB_COMMIT_KEY is the commit itself. Then come the files and folders, each keyed by its
 * path and each folder before its contents. A file's `extra` is its entry in a listing of the tree,
 * as JSON; a folder's is empty.
 */
#pragma once

#include "pkgcache/index/catalog.h"

#define HUB_COMMIT_KEY ".git" /* git allows no file of this name */

transform_function hub_build_catalog;
