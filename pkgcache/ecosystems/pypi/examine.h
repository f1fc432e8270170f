/* Reads the licence from a wheel's METADATA or a source archive's PKG-INFO. */
#pragma once

#include "pkgcache/index/contents.h"

/* Anything but a wheel runs code, because it has to be built. */
contents_function pypi_examine;
