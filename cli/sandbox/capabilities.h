/* The capabilities with which a workload could undo an attachment in place. */
#pragma once

#include "lib/base/json.h"

enum net_capability {
    CAPABILITY_NET_ADMIN = 1,
    CAPABILITY_NET_RAW = 2,
};

/* Those that any process now in the namespace holds. */
unsigned capabilities_in_namespace(const char *path);

/* Those that an OCI container's config.json gives it. */
unsigned capabilities_in_container(const json_t *config);

/* "CAP_NET_ADMIN and CAP_NET_RAW", or one of them. */
const char *capabilities_name(unsigned capabilities);

/* Appends to an array what each of them would let the workload do. */
void capabilities_add_warnings(unsigned capabilities, json_t *warnings);
