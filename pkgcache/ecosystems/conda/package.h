/* Reads the licence of a .conda or a .tar.bz2, and whether it has link scripts. */
#pragma once

#include "pkgcache/index/contents.h"

contents_function conda_examine;
