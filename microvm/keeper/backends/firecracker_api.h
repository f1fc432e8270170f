/* Blocking calls to Firecracker's HTTP API, on a connection that stays open. */
#pragma once

#include "lib/base/error.h"
#include "lib/formats/json.h"

/* Takes ownership of `body`. A status of 300 or more is a failure. */
MUST_CHECK int firecracker_api_call(int socket, const char *method, const char *path, json_t *body,
                                    struct error *error);
