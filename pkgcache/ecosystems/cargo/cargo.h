/*
 * A crate's file in a sparse index has one line of JSON for each version. Items are keyed by
 * version.
 */
#pragma once

#include "pkgcache/index/view.h"

transform_function cargo_build_catalog;
view_renderer cargo_render;
