/* repodata.json, plain or packed. Items are keyed by their files' names. */
#pragma once

#include "pkgcache/index/view.h"

deriver conda_catalogue;
renderer conda_render;
