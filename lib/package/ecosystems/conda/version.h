/*
 * conda's version order. A version is EPOCH!VERSION+LOCAL, and each part is made of runs of digits
 * and letters.
 */
#pragma once

#include "lib/package/version/version.h"

version_order conda_compare;
