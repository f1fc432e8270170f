/*
 * Finds whether a package has maintainer scripts, which dpkg runs. Any file that is not a .deb
 * fails, and so counts as running code: a source package does when it is built.
 */
#pragma once

#include "pkgcache/index/contents.h"

contents_function apt_examine;
