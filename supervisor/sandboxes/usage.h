/* What a sandbox has used, from the host's own counts. */
#pragma once

#include "supervisor/supervisor.h"

struct usage usage_measure(const struct supervisor *supervisor, const char *id);
