#include "microvm/keeper/disk_limit.h"

#include <fcntl.h>
#include <unistd.h>

#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "lib/base/space.h"
#include "microvm/keeper/guest.h"
#include "microvm/keeper/work.h"

#define FASTEST_WRITE_PER_MS (4 * MIB)
#define OUTPUT_MIN (256 * KIB) /* so that even on a full disk a command can say why it failed */

enum {
    /* Under process isolation no guest can undo its limit, so that needs less watching. */
    VM_CHECK_MIN_MS = 20,
    PROCESS_CHECK_MIN_MS = 250,
    CHECK_MAX_MS = 5000,
    /* Its share is three times what it leaves available. At this many times it is stopped. */
    STOP_RATIO = 7,
    STALL_MS = 1000,
};

/* What the sandbox takes on the host's disk. */
struct holdings {
    uint64_t root, volume_growth, total;
    struct disk_space space;
};

static uint64_t subtract(uint64_t from, uint64_t amount)
{
    return from - MIN(amount, from);
}

static uint64_t measure_volumes(const struct keeper *keeper)
{
    uint64_t used = 0;

    for (size_t i = 0; i < keeper->plan.volume_count; i++)
        used += space_used_by(keeper->volumes[i], "");
    return used;
}

static struct holdings measure(const struct keeper *keeper)
{
    struct holdings held = {
        .root = space_used_by(keeper->disk, ""),
        .volume_growth = subtract(measure_volumes(keeper), keeper->disk_limit.volumes_at_start),
        .space = space_measure(keeper->disk),
    };

    held.total = held.root + held.volume_growth + keeper->output_size;
    if (keeper->plan.volume_count > 0) { /* which may be on another file system */
        const struct disk_space other = space_measure(keeper->volumes[0]);
        if (other.available < held.space.available)
            held.space = other;
    }
    return held;
}

static void set_limits(struct keeper *keeper, const struct holdings *held)
{
    const struct plan *plan = &keeper->plan;
    struct disk_limit *limit = &keeper->disk_limit;
    const uint64_t share = space_share(&held->space, held->total);
    const uint64_t left = subtract(share, held->total);

    limit->output_max = MIN(plan->disk / 4, subtract(plan->disk, held->root));
    limit->output_max = MAX(MIN(limit->output_max, keeper->output_size + left), OUTPUT_MIN);

    /* In whole MiB, so that a small change sends no frame. */
    const uint64_t root_max = MIN(subtract(share, held->total - held->root),
                                  subtract(plan->disk, keeper->output_size / MIB * MIB)) /
                              MIB * MIB;
    const uint64_t volumes_max =
        MIN(subtract(share, held->total - held->volume_growth), plan->volume_growth_max) / MIB *
        MIB;
    if ((root_max == limit->root_told && volumes_max == limit->volumes_told) ||
        work_needs_new_agent(keeper))
        return;

    char storage[2 * sizeof(uint64_t) + 1];
    struct buffer payload = BUFFER_IN(storage);
    buffer_add_integer(&payload, limit->root_told = root_max, 8);
    buffer_add_integer(&payload, limit->volumes_told = volumes_max, 8);
    frame_add(&keeper->to_agent, FRAME_DISK_LIMIT, 0, buffer_slice(&payload));
    guest_flush(keeper);
}

void disk_limit_update(struct keeper *keeper)
{
    if (keeper->plan.is_rescue || keeper->vm.state == VM_ENDED)
        return;

    const struct holdings held = measure(keeper);
    set_limits(keeper, &held);
}

/* The slack is for a guest's journal, which grows even while the guest only deletes files. */
static bool has_overrun(struct keeper *keeper, const struct holdings *held)
{
    struct disk_limit *limit = &keeper->disk_limit;
    const uint64_t slack = held->space.reserve / 4;

    if (held->total / STOP_RATIO <= held->space.available || held->total < limit->tolerated)
        limit->tolerated = held->total;
    return held->total > limit->tolerated + slack ||
           held->volume_growth > keeper->plan.volume_growth_max + slack;
}

static void on_check(void *owner)
{
    struct keeper *keeper = owner;
    const struct holdings held = measure(keeper);
    const uint64_t soonest_ms =
        keeper->plan.isolation == ISOLATION_MICROVM ? VM_CHECK_MIN_MS : PROCESS_CHECK_MIN_MS;
    const uint64_t time_to_fill_ms = held.space.available / FASTEST_WRITE_PER_MS;

    if (has_overrun(keeper, &held)) {
        guest_end(keeper, REASON_DISK_FULL, "it went on writing past its share of the host's disk");
        return;
    }
    /* A paused guest would only have the frames pile up. */
    if (keeper->vm.state == VM_READY)
        set_limits(keeper, &held);
    timer_start(&keeper->disk_limit.check,
                MIN(MAX(time_to_fill_ms / 2, soonest_ms), (uint64_t)CHECK_MAX_MS));
}

void disk_limit_start(struct keeper *keeper)
{
    struct disk_limit *limit = &keeper->disk_limit;

    if (keeper->plan.is_rescue)
        return;
    limit->volumes_at_start = measure_volumes(keeper);
    limit->root_told = keeper->plan.snapshot[0] ? UINT64_MAX : keeper->plan.disk / MIB * MIB;

    const struct holdings held = measure(keeper);
    limit->tolerated = held.total;
    set_limits(keeper, &held);
    timer_init(&limit->check, keeper->loop, on_check, keeper);
    timer_start(&limit->check, VM_CHECK_MIN_MS);
}

void disk_limit_stop(struct keeper *keeper)
{
    timer_stop(&keeper->disk_limit.check);
}

bool disk_is_stalled(void)
{
    const uint64_t began_ms = clock_now_ms();
    CLEANUP(fd_close) int probe = open("probe", O_WRONLY | O_CREAT | O_CLOEXEC, 0600);

    ignore_result(write(probe, "", 1));
    fsync(probe);
    return clock_now_ms() - began_ms >= STALL_MS;
}
