/* A crate's file in a sparse index: a line of JSON for each version, which is its item's key. */
#pragma once

#include "pkgcache/index/view.h"

deriver cargo_catalogue;
renderer cargo_render;
