#pragma once

#include "lib/base/file.h"

/* Replaces a file atomically and durably. Several processes may do so at the same time. */
MUST_CHECK int replace_file(int directory, const char *name, struct slice contents, mode_t mode);
