#include "microvm/keeper/disk_limit.h"

#include "lib/base/clock.h"
#include "lib/base/cursor.h"
#include "microvm/keeper/exec/job.h"
#include "microvm/keeper/files/transfer_job.h"
#include "microvm/keeper/guest.h"

#define EXCLUSIVE_SPACE GIB /* the last of the free space, which is never reserved twice */
#define FASTEST_WRITE_PER_MS (4 * MIB)
#define OVERHEAD_MAX (128 * MIB)
#define OUTPUT_MIN (256 * KIB) /* lets a command report its failure even on a full disk */

enum {
    CHECK_MIN_MS = 20,
    /*
     * Under process isolation a guest cannot undo its limit, so an idle one is checked less often.
     */
    IDLE_CHECK_MIN_MS = 250,
    CHECK_MAX_MS = 5000,
    IDLE_SEND_MS = 1000,
    /* A guest gets this many sixteenths of the exclusive space that no other guest has reserved. */
    BUSY_SIXTEENTHS = 12,
    IDLE_SIXTEENTHS = 1,
    /* A guest's share is three times the space that it leaves free. At this ratio it is stopped. */
    STOP_RATIO = 7,
};

/* The sandbox's use of the host's disk, in bytes. */
struct host_disk_use {
    uint64_t root, volumes, volume_growth;
    uint64_t unwritten; /* still in the guest's cache, so not counted above */
    uint64_t total;     /* root, volume growth and kept output */
    struct disk_space space;
};

static uint64_t subtract(uint64_t from, uint64_t amount)
{
    return from - MIN(amount, from);
}

static uint64_t measure_volumes(const struct keeper *keeper)
{
    uint64_t used = 0;

    for (size_t i = 0; i < keeper->spec.volume_count; i++)
        used += space_used_by(keeper->volumes[i], "");
    return used;
}

/* Measures the files before the free space, so that a write in between errs on the safe side. */
static struct host_disk_use measure(struct keeper *keeper)
{
    struct disk_limit *limit = &keeper->disk_limit;
    struct host_disk_use use = {.root = space_used_by(keeper->disk, ""),
                                .volumes = measure_volumes(keeper)};

    use.volume_growth = subtract(use.volumes, limit->volumes_at_start);
    use.space = space_measure(keeper->disk);
    if (keeper->spec.volume_count > 0) { /* volumes may be on another file system */
        const struct disk_space other = space_measure(keeper->volumes[0]);
        if (other.available < use.space.available)
            use.space = other;
    }

    /* Deleted files count as overhead until the host gets their blocks back. */
    const uint64_t on_host = use.root + use.volume_growth;
    limit->overhead = subtract(limit->overhead, subtract(limit->on_host, on_host));
    limit->on_host = on_host;
    use.unwritten = subtract(limit->in_guest + limit->overhead, on_host);
    use.total = on_host + keeper->output_size;
    return use;
}

static void publish_reservation(struct keeper *keeper, const struct host_disk_use *use)
{
    const struct disk_limit *limit = &keeper->disk_limit;

    promises_set(&limit->reservations, keeper->request.handle.slot,
                 (struct promise){use->unwritten, limit->granted_headroom});
}

static struct promise sum_other_reservations(const struct keeper *keeper)
{
    return promises_sum(&keeper->disk_limit.reservations, keeper->request.handle.slot);
}

/* The space that will be free once every guest has written its cache out. */
static uint64_t find_free_space(const struct keeper *keeper, const struct host_disk_use *use)
{
    return subtract(use->space.available,
                    sum_other_reservations(keeper).unwritten + use->unwritten);
}

static uint64_t find_share_left(const struct host_disk_use *use, uint64_t space)
{
    const uint64_t total = use->total + use->unwritten;

    return subtract(space_share(&(struct disk_space){.available = space}, total), total);
}

static bool is_busy(const struct keeper *keeper)
{
    return jobs_are_running(keeper) || keeper->disk_limit.is_growing;
}

/* Reserves up to `wanted` bytes of the exclusive part of `space`, and returns the amount. */
static uint64_t claim_headroom(struct keeper *keeper, const struct host_disk_use *use,
                               uint64_t space, uint64_t wanted)
{
    struct disk_limit *limit = &keeper->disk_limit;
    const uint64_t exclusive = MIN(space, EXCLUSIVE_SPACE);
    const uint64_t sixteenth = subtract(exclusive, sum_other_reservations(keeper).headroom) / 16;
    const uint64_t claim =
        MIN(sixteenth * (is_busy(keeper) ? BUSY_SIXTEENTHS : IDLE_SIXTEENTHS), wanted);

    limit->granted_headroom = MAX(limit->granted_headroom, claim);
    publish_reservation(keeper, use);
    /*
     * Read again after publishing: of two keepers that claim at once, at least one sees the other's
     * claim.
     */
    return MIN(claim, subtract(exclusive, sum_other_reservations(keeper).headroom));
}

/*
 * A volume's earlier contents do not count against the sandbox's share. On a nearly full disk the
 * volumes are held to a share of their own, or successive runs could fill the disk through them.
 */
static uint64_t find_volume_growth_max(const struct keeper *keeper, const struct host_disk_use *use)
{
    const uint64_t more = MAX(subtract(space_share(&use->space, use->volumes), use->volumes),
                              subtract(use->space.available, EXCLUSIVE_SPACE));

    return MIN(use->volume_growth + more, keeper->spec.volume_growth_max);
}

static void send_limits(struct keeper *keeper, const struct host_disk_use *use)
{
    const struct plan *spec = &keeper->spec;
    struct disk_limit *limit = &keeper->disk_limit;
    const uint64_t space = find_free_space(keeper, use);
    const uint64_t root_max = subtract(spec->disk, keeper->output_size);
    const uint64_t volume_growth_max = find_volume_growth_max(keeper, use);
    const uint64_t wanted =
        MIN(find_share_left(use, space), subtract(root_max + volume_growth_max, limit->in_guest));

    limit->sent_headroom = claim_headroom(keeper, use, space, wanted);
    limit->sent =
        limit->in_guest + MIN(limit->sent_headroom + subtract(space, EXCLUSIVE_SPACE), wanted);
    limit->sent_ms = clock_now_ms();
    limit->on_host_when_sent = limit->on_host;
    limit->was_busy_when_sent = is_busy(keeper);
    limit->granted = MAX(limit->granted, limit->sent);
    agent_checker_add_disk_limit(&keeper->checker, limit->sent, root_max, volume_growth_max,
                                 &keeper->to_agent);
    guest_flush(keeper);
}

static void limit_output(struct keeper *keeper, const struct host_disk_use *use)
{
    struct disk_limit *limit = &keeper->disk_limit;
    const uint64_t space = find_free_space(keeper, use);
    const uint64_t unreserved = subtract(space, promises_sum(&limit->reservations, 0).headroom);
    const uint64_t on_host = keeper->output_size + MIN(find_share_left(use, space), unreserved);
    const uint64_t in_disk = MIN(keeper->spec.disk / 4, subtract(keeper->spec.disk, use->root));

    limit->output_max = MAX(MIN(on_host, in_disk), OUTPUT_MIN);
}

static void schedule_check(struct keeper *keeper, const struct host_disk_use *use)
{
    const bool needs_watching = is_busy(keeper) || keeper->spec.isolation == ISOLATION_MICROVM;
    const uint64_t soonest_ms = needs_watching ? CHECK_MIN_MS : IDLE_CHECK_MIN_MS;
    uint64_t space = find_free_space(keeper, use);

    /* Volumes split their allowed growth, so a busy one soon needs the limit to be split again. */
    if (keeper->spec.volume_count > 1 && is_busy(keeper))
        space = MIN(space, subtract(keeper->spec.volume_growth_max, use->volume_growth));

    const uint64_t time_to_fill_ms = space / FASTEST_WRITE_PER_MS;
    timer_start(&keeper->disk_limit.check,
                MIN(MAX(time_to_fill_ms / 4, soonest_ms), (uint64_t)CHECK_MAX_MS));
}

void disk_limit_update(struct keeper *keeper)
{
    if (keeper->spec.is_rescue || keeper->vm.state == VM_ENDED)
        return;

    const struct host_disk_use use = measure(keeper);
    if (!work_needs_new_agent(keeper))
        send_limits(keeper, &use);
    limit_output(keeper, &use);
    schedule_check(keeper, &use);
}

void disk_limit_handle_use(struct keeper *keeper, struct slice payload)
{
    struct disk_limit *limit = &keeper->disk_limit;
    struct cursor cursor = cursor_over(payload);
    const uint64_t reported = cursor_integer(&cursor, 8);
    /* Cap the figure, so that a lying guest reserves no more than it was allowed to write. */
    const uint64_t in_guest = MIN(reported, limit->granted);

    if (keeper->checker.disk_uses_due > 0)
        return;
    limit->is_growing = in_guest >= limit->in_guest + MIB;
    limit->in_guest = in_guest;
    limit->overhead =
        MIN(MAX(limit->overhead, subtract(limit->on_host_when_sent, in_guest)), OVERHEAD_MAX);
    limit->granted = MAX(limit->sent, in_guest);
    limit->granted_headroom = MIN(limit->sent_headroom, limit->granted - in_guest);

    const struct host_disk_use use = measure(keeper);
    publish_reservation(keeper, &use);
}

/*
 * A guest may write all that it was granted, even if something else has filled the disk since. The
 * slack is for its journal, which grows even while the guest only deletes files.
 */
static bool has_overrun(struct keeper *keeper, const struct host_disk_use *use)
{
    struct disk_limit *limit = &keeper->disk_limit;
    const uint64_t slack = use->space.reserve / 4;
    const uint64_t allowed =
        use->total + subtract(limit->granted + limit->overhead, limit->on_host);

    if (use->total / STOP_RATIO <= use->space.available || allowed < limit->stop_above)
        limit->stop_above = allowed;
    return use->total > limit->stop_above + slack ||
           use->volume_growth > keeper->spec.volume_growth_max + slack;
}

static bool is_time_to_send(const struct keeper *keeper)
{
    const struct disk_limit *limit = &keeper->disk_limit;

    return keeper->vm.state == VM_READY && keeper->checker.disk_uses_due == 0 &&
           !work_needs_new_agent(keeper) &&
           (is_busy(keeper) || limit->was_busy_when_sent ||
            clock_now_ms() >= limit->sent_ms + IDLE_SEND_MS);
}

static void on_check(void *owner)
{
    struct keeper *keeper = owner;
    const struct host_disk_use use = measure(keeper);

    if (has_overrun(keeper, &use)) {
        guest_end(keeper, REASON_DISK_FULL, "it went on writing past its share of the host's disk");
        return;
    }
    if (is_time_to_send(keeper))
        send_limits(keeper, &use);
    else
        publish_reservation(keeper, &use);
    limit_output(keeper, &use);
    schedule_check(keeper, &use);
}

void disk_limit_start(struct keeper *keeper)
{
    struct disk_limit *limit = &keeper->disk_limit;

    if (keeper->spec.is_rescue)
        return;
    limit->volumes_at_start = measure_volumes(keeper);
    if (!work_needs_new_agent(keeper))
        /* an estimate, until the agent reports */
        limit->in_guest = space_used_by(keeper->disk, "");
    timer_init(&limit->check, keeper->loop, on_check, keeper);
    disk_limit_update(keeper);
    limit->stop_above = MAX(limit->granted, limit->on_host);
}

void disk_limit_stop(struct keeper *keeper)
{
    if (keeper->spec.is_rescue)
        return;
    timer_stop(&keeper->disk_limit.check);
    promises_set(&keeper->disk_limit.reservations, keeper->request.handle.slot,
                 (struct promise){0});
}
