/* Measures a guest's use of its CPU, memory and disk, for the alerts that control raises. */
#pragma once

#include "lib/confine/cgroup.h"
#include "lib/ipc/message.h"

/* Starts zeroed. */
struct load_meter {
    uint64_t read_ms, cpu_us; /* at the previous reading */
};

/* `pong` is the payload of FRAME_PONG. CPU use is the average since the previous reading. */
struct load_message load_meter_read(struct load_meter *meter, const struct keeper_launch_spec *spec,
                                    const struct cgroup_files *cgroup_files, struct slice pong);
