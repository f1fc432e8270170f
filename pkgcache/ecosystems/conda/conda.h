/* Reads and filters repodata.json, plain or compressed. Items are keyed by file name. */
#pragma once

#include "pkgcache/index/view.h"

transform_function conda_build_catalog;
view_renderer conda_render;
