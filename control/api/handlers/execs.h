/* /v1/sandboxes/{id}/execs. */
#pragma once

#include "control/api/server/call.h"

void execs_create(struct call *call);
void execs_list(struct call *call);
void execs_get(struct call *call);
void execs_kill(struct call *call);
void execs_stream(struct call *call);
void execs_output(struct call *call);
