/*
 * Confines QEMU, so that a guest that takes it over has no more than a process sandbox has: its own
 * uid, a root with only the system's programs, an empty network namespace, and the same seccomp
 * filter. Landlock then narrows that root further.
 */
#pragma once

#include "microvm/keeper/backends/vmm.h"

/* QEMU's descriptors. Its command line refers to them by number. */
enum {
    FD_MEMORY = 0,
    FD_KERNEL = 3,
    FD_INITRAMFS,
    FD_IMAGE,
    FD_DISK,
    FD_AGENT,
    FD_CONSOLE,
    FD_TAP,
    FD_MONITOR,
    FD_VOLUMES,
    FD_END = FD_VOLUMES + VOLUMES_MAX,
};

/* Runs in the child, before the exec. The context is the struct machine_config. */
MUST_CHECK int qemu_confine(const void *context, struct error *error);
