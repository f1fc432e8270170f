/* A VM's drivers, its disks and its channel to the keeper. */
#pragma once

#include "lib/base/error.h"

enum {
    DEVICE_PATH_MAX = 64
};

MUST_CHECK int devices_load_drivers(bool with_vsock, struct error *error);

MUST_CHECK int devices_open_port(struct error *error);
/* Tries for as long as it takes, since the keeper ends a VM that it does not hear from. */
MUST_CHECK int devices_connect_vsock(struct error *error);

/* By its serial, or if that is NULL by its place among the disks. */
MUST_CHECK int devices_find_disk(const char *serial, unsigned position, char path[DEVICE_PATH_MAX],
                                 struct error *error);
