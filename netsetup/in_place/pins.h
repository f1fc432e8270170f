/*
 * The bind mounts that keep namespaces alive, in one directory, each named by a number.
 *
 * A gateway under systemd has mounts of its own, which end with it. So if process 1 has other
 * mounts but sees the same directory at the same path, the namespaces are pinned among its mounts.
 */
#pragma once

#include "lib/base/error.h"

struct pin_directory {
    int own;
    int init_view, init_mounts; /* as process 1 sees it, and that mount namespace; or both -1 */
};

/* Creates the directory if necessary. It stays open for the life of the process. */
MUST_CHECK int pins_open(struct pin_directory *pins, int parent, const char *name);

MUST_CHECK int pins_add(const struct pin_directory *pins, uint64_t number, int namespace);
/* Returns a descriptor. Fails with -ESTALE, and removes the file, if nothing is mounted on it. */
MUST_CHECK int pins_open_namespace(const struct pin_directory *pins, uint64_t number);
void pins_remove(const struct pin_directory *pins, uint64_t number);
