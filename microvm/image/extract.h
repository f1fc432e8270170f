/*
 * Unpacks a stranger's tar archive, compressed or not, with its owners and modes. That is done in a
 * child that is locked into the directory, so no path or link can lead out of it.
 */
#pragma once

#include "lib/base/error.h"

/* A layer must be a file. Its whiteouts remove what earlier layers have put there. */
MUST_CHECK int extract_archive(int archive, const char *directory, bool is_layer,
                               struct error *error);
