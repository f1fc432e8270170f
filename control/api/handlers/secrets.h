/* The routes that keyd stands behind: a sandbox's secrets, and the CA. */
#pragma once

#include "control/api/server/call.h"

call_step secrets_list, secrets_put, secrets_delete;
call_step ca_get, ca_rotate;
