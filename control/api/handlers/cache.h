/* /v1/cache. pkgcache does the work, and control only moves bytes between it and the caller. */
#pragma once

#include "control/api/server/call.h"

call_step cache_list, cache_prune, cache_verify, cache_warm, cache_export;
/* It is called as soon as the head has come, and takes the body as it arrives. */
call_step cache_import;
