/*
 * Detects the Linux capabilities that would let a workload escape an in-place attachment. A set of
 * capabilities is a bit mask of `enum net_capability`.
 */
#pragma once

#include "lib/formats/json.h"

enum net_capability {
    CAPABILITY_NET_ADMIN = 1,
    CAPABILITY_NET_RAW = 2,
};

/* Returns the capabilities that any process in the network namespace holds now. */
unsigned capabilities_in_namespace(const char *path);

/* Returns the capabilities that an OCI config.json grants. */
unsigned capabilities_in_container(const json_t *config);

/* Returns "CAP_NET_ADMIN", "CAP_NET_RAW", or both joined by "and". */
const char *capabilities_name(unsigned capabilities);

/* Appends a warning for each capability to the array `warnings`. */
void capabilities_add_warnings(unsigned capabilities, json_t *warnings);
