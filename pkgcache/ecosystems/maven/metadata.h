/* maven-metadata.xml. Items are the versions that it lists. */
#pragma once

#include "pkgcache/index/view.h"

deriver maven_catalogue;
renderer maven_render;
