/* A gem's metadata, which is a Gem::Specification in YAML. */
#pragma once

#include "pkgcache/index/contents.h"

/* Adds the licences, and notes whether there are extensions to build. */
contents_function rubygems_read_gemspec;
