/* /v1/status */
#pragma once

#include "control/api/server/call.h"

void status_get(struct api_call *call);
call_step status_get_health, status_get_readiness;

/* What keeps sandboxes from being served, or NULL. */
const char *status_find_obstacle(struct control *control);

/* Why new contacts, sandboxes and commands are refused for the log's sake; or NULL. */
const char *status_explain_refusals(const struct control *control);
/* Fails the call with that cause, if there is one. */
bool call_require_audit_log(struct api_call *call);
