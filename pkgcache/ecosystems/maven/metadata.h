/* Reads and filters maven-metadata.xml. Items are keyed by version. */
#pragma once

#include "pkgcache/index/view.h"

deriver maven_catalogue;
renderer maven_render;
