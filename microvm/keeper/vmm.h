/* What a virtual machine monitor has to do. Each is one file. */
#pragma once

#include <sys/types.h>

#include "lib/config/config.h"

/* Every file comes as a descriptor, so that the VMM needs to see no directory of Postern's. */
struct machine {
    int kernel, initramfs, image, disk;
    int tap; /* or -1 */
    uint32_t address;
    uint32_t cpus;
    uint64_t memory;
    enum accel accel; /* never ACCEL_AUTO */
    uid_t uid;
};

struct running_machine {
    pid_t pid;
    int agent;   /* a stream socket */
    int console; /* the guest's, and what the VMM itself says */
};

struct vmm {
    /* As root. The VMM has no privilege and no network but the tap, and ends with the guest. */
    int (*start)(const struct machine *machine, struct running_machine *running,
                 struct error *error);
};

extern const struct vmm qemu_vmm;
