/*
 * A crate's file in a sparse index has one line of JSON for each version. Items are keyed by
 * version.
 */
#pragma once

#include "pkgcache/index/view.h"

deriver cargo_catalogue;
renderer cargo_render;
