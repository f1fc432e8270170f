/* Reads and filters repodata.json, plain or compressed. Items are keyed by file name. */
#pragma once

#include "pkgcache/index/view.h"

deriver conda_catalogue;
renderer conda_render;
