/*
 * The version order of PEP 440. Legacy versions sort below all valid ones, in setuptools' old
 * order.
 */
#pragma once

#include "lib/package/version/version.h"

version_order pep440_compare;
