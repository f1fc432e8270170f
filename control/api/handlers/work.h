/* The routes for a sandbox's work, and the check that comes before it is removed. */
#pragma once

#include "control/api/server/call.h"

void work_get(struct api_call *call);
void work_patch(struct api_call *call);

/* Calls `next` if the call's sandbox has no work waiting, and otherwise fails the call. */
void work_require_none(struct api_call *call, call_step *next);
