/* The API's connections: each reads a whole request, and makes a call of it. */
#pragma once

#include "control/control.h"

void server_start(struct control *control);
/* Takes a connection. `relay` is 0 for one to the socket. */
void server_serve(struct control *control, int fd, uint64_t relay);
void server_check_deadlines(struct control *control);
