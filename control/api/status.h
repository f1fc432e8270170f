/* /v1/status */
#pragma once

#include "control/api/call.h"

void status_get(struct call *call);
call_step status_get_health, status_get_readiness;

/* What keeps sandboxes from being served, or NULL. */
const char *status_find_obstacle(struct control *control);
