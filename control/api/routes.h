/* The one table of routes. */
#pragma once

#include "control/api/server/call.h"

void routes_dispatch(struct call *call);

/* Whether it is to be dispatched at once, and not when its body has come as JSON. */
bool routes_take_upload(struct call *call);

/* Whether it has no body, and is for a route that needs no token. */
bool routes_are_open_to(struct call *call);
