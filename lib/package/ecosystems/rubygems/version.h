/* The order of Gem::Version. */
#pragma once

#include "lib/package/version/version.h"

version_order rubygems_compare;
