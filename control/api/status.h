/* /v1/status */
#pragma once

#include "control/api/call.h"

void status_get(struct call *call);
