/* Loads a VM's drivers, and finds its disks and its channel to the keeper. */
#pragma once

#include "lib/base/error.h"

enum {
    DEVICE_PATH_MAX = 64
};

MUST_CHECK int devices_load_drivers(bool with_vsock, struct error *error);

/* The channel under QEMU: a virtio serial port. */
MUST_CHECK int devices_open_port(struct error *error);
/* The channel under Firecracker. Retries without limit, because the keeper ends a silent VM. */
MUST_CHECK int devices_connect_vsock(struct error *error);

/* Finds a disk by `serial`, or by `position` if `serial` is NULL. */
MUST_CHECK int devices_find_disk(const char *serial, unsigned position, char path[DEVICE_PATH_MAX],
                                 struct error *error);
