/* A container image, unpacked from an OCI archive or from one of `docker save`. */
#pragma once

#include "lib/base/error.h"
#include "lib/base/json.h"

bool oci_is_layout(int directory);

/* Puts its layers into `tree`. `settings` gets its Env, User and WorkingDir. */
MUST_CHECK int oci_unpack(int directory, const char *tree, json_t **settings, struct error *error);
