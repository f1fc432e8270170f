/* Debian's version order, from Debian Policy section 5.6.12. */
#pragma once

#include "lib/package/version/version.h"

version_order debian_compare;
