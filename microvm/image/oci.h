/* Reads a container image from an unpacked OCI archive, or an unpacked archive of `docker save`. */
#pragma once

#include "lib/base/error.h"
#include "lib/formats/json.h"

bool oci_is_layout(int directory);

/*
 * Unpacks the layers into `tree`. The caller owns `*settings`, which has Env, User and WorkingDir.
 */
MUST_CHECK int oci_unpack(int directory, const char *tree, json_t **settings, struct error *error);
