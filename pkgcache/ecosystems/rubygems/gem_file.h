/* A .gem file, which is a tar archive of metadata.gz and data.tar.gz. */
#pragma once

#include "pkgcache/index/contents.h"

/* A gem runs code if it has an extension to build, or a plugin that `gem` loads on install. */
contents_function rubygems_examine;
