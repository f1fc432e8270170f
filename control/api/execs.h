/* /v1/sandboxes/{id}/execs. A command starts when its stream is opened. */
#pragma once

#include "control/api/call.h"

void execs_create(struct call *call);
void execs_stream(struct call *call);
