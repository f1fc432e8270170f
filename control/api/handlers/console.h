/* The console's files, built into the program. They hold no data, so they need no token. */
#pragma once

#include "control/api/server/call.h"

call_step console_get, console_get_file;
