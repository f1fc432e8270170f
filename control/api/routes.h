/* The one table of routes. */
#pragma once

#include "control/api/call.h"

void routes_dispatch(struct call *call);
