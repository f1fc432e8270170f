/*
 * Unpacks an untrusted tar archive, compressed or not, with its owners and modes. A child process
 * does the work in a chroot, so no path or link can lead out of the directory.
 */
#pragma once

#include "lib/base/error.h"

/*
 * A container layer is read twice, so it must be a file. Its whiteouts delete earlier layers'
 * files.
 */
MUST_CHECK int extract_archive(int archive, const char *directory, bool is_layer,
                               struct error *error);
