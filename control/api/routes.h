/* The table of the API's routes, with the roles that may use each. */
#pragma once

#include "control/api/server/server.h"

extern const struct api_router api_routes;
