/* Reads and filters maven-metadata.xml. Items are keyed by version. */
#pragma once

#include "pkgcache/index/view.h"

transform_function maven_build_catalog;
view_renderer maven_render;
