/* The one table of routes. */
#pragma once

#include "control/api/server/call.h"

void routes_dispatch(struct api_call *call);

/* Whether it is to be dispatched at once, and not when its body has come as JSON. */
bool routes_take_upload(struct api_call *call);

/* Whether it has no body, and is for a route that needs no token. */
bool routes_allow_anonymous(struct api_call *call);
