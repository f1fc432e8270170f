#include "microvm/keeper/load_meter.h"

#include "lib/base/clock.h"
#include "lib/base/cursor.h"

struct load_message load_meter_read(struct load_meter *meter, const struct keeper_launch_spec *spec,
                                    const struct cgroup_files *cgroup_files, struct slice pong)
{
    const uint64_t now_ms = clock_now_ms(), cpu_us = cgroup_count_cpu_us(cgroup_files);
    const uint64_t allowed_us = (now_ms - meter->read_ms) * spec->cpu_millis;
    const uint64_t used_us = cpu_us - MIN(cpu_us, meter->cpu_us);
    struct cursor cursor = cursor_over(pong);
    struct load_message load;

    load.percents[VM_RESOURCE_CPU] = (uint32_t)(100 * used_us / MAX(allowed_us, 1U));
    load.percents[VM_RESOURCE_MEMORY] = cursor_u8(&cursor);
    load.percents[VM_RESOURCE_DISK] = cursor_u8(&cursor);
    /* Only a VM's own kernel can tell its page cache apart. Otherwise the host's cgroup knows. */
    if (spec->isolation != ISOLATION_MICROVM)
        load.percents[VM_RESOURCE_MEMORY] =
            (uint32_t)(100 * cgroup_count_unreclaimable_memory(cgroup_files) / spec->memory);
    *meter = (struct load_meter){now_ms, cpu_us};
    return load;
}
