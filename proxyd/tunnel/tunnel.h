/* Opaque bytes between a guest and its origin. */
#pragma once

#include "proxyd/connection.h"

/* Starts, or carries on once the flow is greeted. Sends `unsent` first. It may end the flow. */
void tunnel_start(struct flow *flow);

/* Gives back its pipes. */
void tunnel_stop(struct flow *flow);
