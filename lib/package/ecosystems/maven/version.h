/* The "Version Order Specification" of Maven's POM reference. */
#pragma once

#include "lib/package/version/version.h"

version_order maven_compare;
