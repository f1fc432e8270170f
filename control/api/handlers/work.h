/* The routes for a sandbox's work, and the check that comes before it is removed. */
#pragma once

#include "control/api/server/call.h"

void work_get(struct call *call);
void work_patch(struct call *call);

/* Calls `next` if the call's sandbox has no work waiting, and otherwise fails the call. */
void work_require_none(struct call *call, call_step *next);
