/* One call of Firecracker's API, on a connection that stays open. */
#pragma once

#include "lib/base/error.h"
#include "lib/base/json.h"

/* Takes the body. */
MUST_CHECK int firecracker_api_call(int socket, const char *method, const char *path, json_t *body,
                                    struct error *error);
