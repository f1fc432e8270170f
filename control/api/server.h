/* The API's connections: each reads a whole request, and makes a call of it. */
#pragma once

#include "control/control.h"

/* Takes the listener. */
void server_start(struct control *control, int listener);
void server_check_deadlines(struct control *control);
