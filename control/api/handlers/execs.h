/* /v1/sandboxes/{id}/execs. */
#pragma once

#include "control/api/server/call.h"

void execs_create(struct api_call *call);
void execs_list(struct api_call *call);
void execs_get(struct api_call *call);
void execs_kill(struct api_call *call);
void execs_stream(struct api_call *call);
void execs_output(struct api_call *call);
