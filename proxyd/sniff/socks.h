/* A SOCKS5 request, which is judged and dialled as a CONNECT is. */
#pragma once

#include "proxyd/connection.h"

/* For a flow whose client has been told to go on. It may end the flow. */
void socks_begin(struct flow *flow);
