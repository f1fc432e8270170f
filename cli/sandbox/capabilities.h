/* The capabilities with which a workload could undo an attachment in place. */
#pragma once

#include "lib/base/json.h"

enum power {
    POWER_NET_ADMIN = 1,
    POWER_NET_RAW = 2,
};

/* Those that any process now in the namespace holds. */
unsigned powers_in_namespace(const char *path);

/* Those that an OCI container's config.json gives it. */
unsigned powers_in_container(const json_t *config);

/* "CAP_NET_ADMIN and CAP_NET_RAW", or one of them. */
const char *powers_name(unsigned powers);

/* Appends to an array what each of them would let the workload do. */
void powers_warn(unsigned powers, json_t *warnings);
