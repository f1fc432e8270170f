/* Reads a crate's licence, and whether Cargo runs any of its code during a build. */
#pragma once

#include "pkgcache/index/contents.h"

contents_function cargo_examine;
