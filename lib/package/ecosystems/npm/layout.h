/* The URLs under which npm registries keep tarballs. */
#pragma once

#include "lib/package/layout.h"

layout_function npm_recognise;
