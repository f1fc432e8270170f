#include "microvm/keeper/disk_limit.h"

#include "lib/base/clock.h"
#include "lib/base/cursor.h"
#include "microvm/keeper/guest/old_agent.h"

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

static uint64_t measure_volumes(const struct disk_limit *limit)
{
    uint64_t used = 0;

    for (size_t i = 0; i < limit->spec->volume_count; i++)
        used += space_used_by(limit->guest->volumes[i], "");
    return used;
}

/* Measures the files before the free space, so that a write in between errs on the safe side. */
static struct host_disk_use measure(struct disk_limit *limit)
{
    struct host_disk_use use = {.root = space_used_by(limit->guest->disk, ""),
                                .volumes = measure_volumes(limit)};

    use.volume_growth = subtract(use.volumes, limit->volumes_at_start);
    use.space = space_measure(limit->guest->disk);
    if (limit->spec->volume_count > 0) { /* volumes may be on another file system */
        const struct disk_space other = space_measure(limit->guest->volumes[0]);
        if (other.available < use.space.available)
            use.space = other;
    }

    /* Deleted files count as overhead until the host gets their blocks back. */
    const uint64_t use_measured = use.root + use.volume_growth;
    limit->overhead = subtract(limit->overhead, subtract(limit->use_measured, use_measured));
    limit->use_measured = use_measured;
    use.unwritten = subtract(limit->use_reported + limit->overhead, use_measured);
    use.total = use_measured + limit->jobs->output_size;
    return use;
}

static void publish_reservation(struct disk_limit *limit, const struct host_disk_use *use)
{
    reservations_set(&limit->reservations, limit->slot,
                     (struct reservation){use->unwritten, limit->granted_headroom});
}

static struct reservation sum_other_reservations(const struct disk_limit *limit)
{
    return reservations_sum(&limit->reservations, limit->slot);
}

/* The space that will be free once every guest has written its cache out. */
static uint64_t find_free_space(const struct disk_limit *limit, const struct host_disk_use *use)
{
    return subtract(use->space.available, sum_other_reservations(limit).unwritten + use->unwritten);
}

static uint64_t find_share_left(const struct host_disk_use *use, uint64_t space)
{
    const uint64_t total = use->total + use->unwritten;

    return subtract(space_share(&(struct disk_space){.available = space}, total), total);
}

static bool is_busy(const struct disk_limit *limit)
{
    return jobs_are_running(limit->jobs) || limit->is_growing;
}

/* Reserves up to `wanted` bytes of the exclusive part of `space`, and returns the amount. */
static uint64_t claim_headroom(struct disk_limit *limit, const struct host_disk_use *use,
                               uint64_t space, uint64_t wanted)
{
    const uint64_t exclusive = MIN(space, EXCLUSIVE_SPACE);
    const uint64_t sixteenth = subtract(exclusive, sum_other_reservations(limit).headroom) / 16;
    const uint64_t claim =
        MIN(sixteenth * (is_busy(limit) ? BUSY_SIXTEENTHS : IDLE_SIXTEENTHS), wanted);

    limit->granted_headroom = MAX(limit->granted_headroom, claim);
    publish_reservation(limit, use);
    /*
     * Read again after publishing: of two keepers that claim at once, at least one sees the other's
     * claim.
     */
    return MIN(claim, subtract(exclusive, sum_other_reservations(limit).headroom));
}

/*
 * A volume's earlier contents do not count against the sandbox's share. On a nearly full disk the
 * volumes are held to a share of their own, or successive runs could fill the disk through them.
 */
static uint64_t find_volume_growth_max(const struct disk_limit *limit,
                                       const struct host_disk_use *use)
{
    const uint64_t more = MAX(subtract(space_share(&use->space, use->volumes), use->volumes),
                              subtract(use->space.available, EXCLUSIVE_SPACE));

    return MIN(use->volume_growth + more, limit->spec->volume_growth_max);
}

static void send_limits(struct disk_limit *limit, const struct host_disk_use *use)
{
    const struct keeper_launch_spec *spec = limit->spec;
    const uint64_t space = find_free_space(limit, use);
    const uint64_t root_max = subtract(spec->disk, limit->jobs->output_size);
    const uint64_t volume_growth_max = find_volume_growth_max(limit, use);
    const uint64_t wanted = MIN(find_share_left(use, space),
                                subtract(root_max + volume_growth_max, limit->use_reported));

    limit->sent_headroom = claim_headroom(limit, use, space, wanted);
    limit->sent =
        limit->use_reported + MIN(limit->sent_headroom + subtract(space, EXCLUSIVE_SPACE), wanted);
    limit->sent_ms = clock_now_ms();
    limit->use_measured_when_sent = limit->use_measured;
    limit->was_busy_when_sent = is_busy(limit);
    limit->granted = MAX(limit->granted, limit->sent);
    agent_checker_add_disk_limit(&limit->agent->checker, limit->sent, root_max, volume_growth_max,
                                 &limit->agent->output);
    agent_connection_flush(limit->agent);
}

static void limit_output(struct disk_limit *limit, const struct host_disk_use *use)
{
    const uint64_t space = find_free_space(limit, use);
    const uint64_t unreserved = subtract(space, reservations_sum(&limit->reservations, 0).headroom);
    const uint64_t use_measured =
        limit->jobs->output_size + MIN(find_share_left(use, space), unreserved);
    const uint64_t in_disk = MIN(limit->spec->disk / 4, subtract(limit->spec->disk, use->root));

    limit->jobs->output_max = MAX(MIN(use_measured, in_disk), OUTPUT_MIN);
}

static void schedule_check(struct disk_limit *limit, const struct host_disk_use *use)
{
    const bool needs_watching = is_busy(limit) || limit->spec->isolation == ISOLATION_MICROVM;
    const uint64_t soonest_ms = needs_watching ? CHECK_MIN_MS : IDLE_CHECK_MIN_MS;
    uint64_t space = find_free_space(limit, use);

    /* Volumes split their allowed growth, so a busy one soon needs the limit to be split again. */
    if (limit->spec->volume_count > 1 && is_busy(limit))
        space = MIN(space, subtract(limit->spec->volume_growth_max, use->volume_growth));

    const uint64_t time_to_fill_ms = space / FASTEST_WRITE_PER_MS;
    timer_start(&limit->check, MIN(MAX(time_to_fill_ms / 4, soonest_ms), (uint64_t)CHECK_MAX_MS));
}

void disk_limit_update(struct disk_limit *limit)
{
    if (limit->spec->is_rescue || limit->lifecycle->state == LIFECYCLE_ENDED)
        return;

    const struct host_disk_use use = measure(limit);
    if (!guest_has_old_agent(limit->spec))
        send_limits(limit, &use);
    limit_output(limit, &use);
    schedule_check(limit, &use);
}

void disk_limit_handle_use(struct disk_limit *limit, struct slice payload)
{
    struct cursor cursor = cursor_over(payload);
    const uint64_t reported = cursor_integer(&cursor, 8);
    /* Cap the figure, so that a lying guest reserves no more than it was allowed to write. */
    const uint64_t use_reported = MIN(reported, limit->granted);

    if (limit->agent->checker.disk_uses_due > 0)
        return;
    limit->is_growing = use_reported >= limit->use_reported + MIB;
    limit->use_reported = use_reported;

    /* The host may have got a deleted file's blocks back since the limit was sent. */
    const uint64_t use_on_host = MIN(limit->use_measured_when_sent, limit->use_measured);
    limit->overhead = MIN(MAX(limit->overhead, subtract(use_on_host, use_reported)), OVERHEAD_MAX);
    limit->granted = MAX(limit->sent, use_reported);
    limit->granted_headroom = MIN(limit->sent_headroom, limit->granted - use_reported);

    const struct host_disk_use use = measure(limit);
    publish_reservation(limit, &use);
}

/*
 * A guest may write all that it was granted, even if something else has filled the disk since. The
 * slack is for its journal, which grows even while the guest only deletes files.
 */
static bool has_overrun(struct disk_limit *limit, const struct host_disk_use *use)
{
    const uint64_t slack = use->space.reserve / 4;
    const uint64_t allowed =
        use->total + subtract(limit->granted + limit->overhead, limit->use_measured);

    if (use->total / STOP_RATIO <= use->space.available || allowed < limit->stop_threshold)
        limit->stop_threshold = allowed;
    return use->total > limit->stop_threshold + slack ||
           use->volume_growth > limit->spec->volume_growth_max + slack;
}

static bool is_time_to_send(const struct disk_limit *limit)
{
    return lifecycle_is_running(limit->lifecycle) && limit->agent->checker.disk_uses_due == 0 &&
           !guest_has_old_agent(limit->spec) &&
           (is_busy(limit) || limit->was_busy_when_sent ||
            clock_now_ms() >= limit->sent_ms + IDLE_SEND_MS);
}

static void on_check(void *owner)
{
    struct disk_limit *limit = owner;
    const struct host_disk_use use = measure(limit);

    if (has_overrun(limit, &use)) {
        limit->overrun(limit->owner);
        return;
    }
    if (is_time_to_send(limit))
        send_limits(limit, &use);
    else
        publish_reservation(limit, &use);
    limit_output(limit, &use);
    schedule_check(limit, &use);
}

void disk_limit_start(struct disk_limit *limit, struct event_base *loop)
{
    if (limit->spec->is_rescue)
        return;
    limit->volumes_at_start = measure_volumes(limit);
    /* This estimate stands until the agent reports. */
    if (!guest_has_old_agent(limit->spec))
        limit->use_reported = space_used_by(limit->guest->disk, "");
    timer_init(&limit->check, loop, on_check, limit);
    disk_limit_update(limit);
    limit->stop_threshold = MAX(limit->granted, limit->use_measured);
}

void disk_limit_stop(struct disk_limit *limit)
{
    if (limit->spec->is_rescue)
        return;
    timer_stop(&limit->check);
    reservations_set(&limit->reservations, limit->slot, (struct reservation){0});
}
