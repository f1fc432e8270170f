#include "microvm/keeper/disk_limit.h"

#include "lib/base/clock.h"
#include "lib/base/cursor.h"
#include "microvm/keeper/guest.h"
#include "microvm/keeper/exec/job.h"
#include "microvm/keeper/files/transfer_job.h"

#define LAST_PART GIB /* of what is available, which is never promised twice */
#define FASTEST_WRITE_PER_MS (4 * MIB)
#define OVERHEAD_MAX (128 * MIB)
#define OUTPUT_MIN (256 * KIB) /* so that even on a full disk a command can say why it failed */

enum {
    CHECK_MIN_MS = 20,
    /* Under process isolation no guest can undo its limit, so an idle one needs less watching. */
    IDLE_CHECK_MIN_MS = 250,
    CHECK_MAX_MS = 5000,
    IDLE_SEND_MS = 1000,
    /* How many sixteenths a guest is given of what no other has been promised. */
    BUSY_SIXTEENTHS = 12,
    IDLE_SIXTEENTHS = 1,
    /* Its share is three times what it leaves available. At this many times it is stopped. */
    STOP_RATIO = 7,
};

/* What the sandbox takes on the host's disk. */
struct holdings {
    uint64_t root, volumes, volume_growth;
    uint64_t unwritten; /* and so not among those */
    uint64_t total;     /* with the kept output */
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

/* The files come before the free space, so what is written between the two counts twice. */
static struct holdings measure(struct keeper *keeper)
{
    struct disk_limit *limit = &keeper->disk_limit;
    struct holdings held = {.root = space_used_by(keeper->disk, ""),
                            .volumes = measure_volumes(keeper)};

    held.volume_growth = subtract(held.volumes, limit->volumes_at_start);
    held.space = space_measure(keeper->disk);
    if (keeper->plan.volume_count > 0) { /* which may be on another file system */
        const struct disk_space other = space_measure(keeper->volumes[0]);
        if (other.available < held.space.available)
            held.space = other;
    }

    /* Deleted files look like overhead until the host has their blocks back. */
    const uint64_t on_host = held.root + held.volume_growth;
    limit->overhead = subtract(limit->overhead, subtract(limit->on_host, on_host));
    limit->on_host = on_host;
    held.unwritten = subtract(limit->in_guest + limit->overhead, on_host);
    held.total = on_host + keeper->output_size;
    return held;
}

static void publish(struct keeper *keeper, const struct holdings *held)
{
    const struct disk_limit *limit = &keeper->disk_limit;

    promises_set(&limit->promises, keeper->request.handle.slot,
                 (struct promise){held->unwritten, limit->granted_headroom});
}

static struct promise sum_others(const struct keeper *keeper)
{
    return promises_sum(&keeper->disk_limit.promises, keeper->request.handle.slot);
}

/* What will be available once every guest's cache has been written. */
static uint64_t find_room(const struct keeper *keeper, const struct holdings *held)
{
    return subtract(held->space.available, sum_others(keeper).unwritten + held->unwritten);
}

static uint64_t find_share_left(const struct holdings *held, uint64_t room)
{
    const uint64_t total = held->total + held->unwritten;

    return subtract(space_share(&(struct disk_space){.available = room}, total), total);
}

static bool is_busy(const struct keeper *keeper)
{
    return jobs_are_running(keeper) || keeper->disk_limit.is_growing;
}

/* From the last part of `room`, up to `wanted`. */
static uint64_t claim_headroom(struct keeper *keeper, const struct holdings *held, uint64_t room,
                               uint64_t wanted)
{
    struct disk_limit *limit = &keeper->disk_limit;
    const uint64_t last_part = MIN(room, LAST_PART);
    const uint64_t sixteenth = subtract(last_part, sum_others(keeper).headroom) / 16;
    const uint64_t claim =
        MIN(sixteenth * (is_busy(keeper) ? BUSY_SIXTEENTHS : IDLE_SIXTEENTHS), wanted);

    limit->granted_headroom = MAX(limit->granted_headroom, claim);
    publish(keeper, held);
    /* Of two keepers that claim at the same moment, at least one now sees the other's claim. */
    return MIN(claim, subtract(last_part, sum_others(keeper).headroom));
}

/*
 * What a volume held before does not count against its sandbox's share. But near the end it has
 * only a share itself, or one run after another would fill the disk through it.
 */
static uint64_t find_volume_growth_max(const struct keeper *keeper, const struct holdings *held)
{
    const uint64_t more = MAX(subtract(space_share(&held->space, held->volumes), held->volumes),
                              subtract(held->space.available, LAST_PART));

    return MIN(held->volume_growth + more, keeper->plan.volume_growth_max);
}

static void send_limits(struct keeper *keeper, const struct holdings *held)
{
    const struct plan *plan = &keeper->plan;
    struct disk_limit *limit = &keeper->disk_limit;
    const uint64_t room = find_room(keeper, held);
    const uint64_t root_max = subtract(plan->disk, keeper->output_size);
    const uint64_t volume_growth_max = find_volume_growth_max(keeper, held);
    const uint64_t wanted =
        MIN(find_share_left(held, room), subtract(root_max + volume_growth_max, limit->in_guest));

    limit->sent_headroom = claim_headroom(keeper, held, room, wanted);
    limit->sent = limit->in_guest + MIN(limit->sent_headroom + subtract(room, LAST_PART), wanted);
    limit->sent_ms = clock_now_ms();
    limit->on_host_when_sent = limit->on_host;
    limit->was_busy_when_sent = is_busy(keeper);
    limit->granted = MAX(limit->granted, limit->sent);
    dialogue_limit_disks(&keeper->dialogue, limit->sent, root_max, volume_growth_max,
                         &keeper->to_agent);
    guest_flush(keeper);
}

static void limit_output(struct keeper *keeper, const struct holdings *held)
{
    struct disk_limit *limit = &keeper->disk_limit;
    const uint64_t room = find_room(keeper, held);
    const uint64_t unpromised = subtract(room, promises_sum(&limit->promises, 0).headroom);
    const uint64_t on_host = keeper->output_size + MIN(find_share_left(held, room), unpromised);
    const uint64_t in_disk = MIN(keeper->plan.disk / 4, subtract(keeper->plan.disk, held->root));

    limit->output_max = MAX(MIN(on_host, in_disk), OUTPUT_MIN);
}

static void schedule_check(struct keeper *keeper, const struct holdings *held)
{
    const bool needs_watching = is_busy(keeper) || keeper->plan.isolation == ISOLATION_MICROVM;
    const uint64_t soonest_ms = needs_watching ? CHECK_MIN_MS : IDLE_CHECK_MIN_MS;
    uint64_t room = find_room(keeper, held);

    /* Several volumes divide what they may gain, and the one in use soon needs the others' part. */
    if (keeper->plan.volume_count > 1 && is_busy(keeper))
        room = MIN(room, subtract(keeper->plan.volume_growth_max, held->volume_growth));

    const uint64_t time_to_fill_ms = room / FASTEST_WRITE_PER_MS;
    timer_start(&keeper->disk_limit.check,
                MIN(MAX(time_to_fill_ms / 4, soonest_ms), (uint64_t)CHECK_MAX_MS));
}

void disk_limit_update(struct keeper *keeper)
{
    if (keeper->plan.is_rescue || keeper->vm.state == VM_ENDED)
        return;

    const struct holdings held = measure(keeper);
    if (!work_needs_new_agent(keeper))
        send_limits(keeper, &held);
    limit_output(keeper, &held);
    schedule_check(keeper, &held);
}

void disk_limit_note_use(struct keeper *keeper, struct slice payload)
{
    struct disk_limit *limit = &keeper->disk_limit;
    struct cursor cursor = cursor_over(payload);
    const uint64_t reported = cursor_integer(&cursor, 8);
    /* A guest that lies can hold back no more from the others than it could have written. */
    const uint64_t in_guest = MIN(reported, limit->granted);

    if (keeper->dialogue.disk_uses_due > 0)
        return;
    limit->is_growing = in_guest >= limit->in_guest + MIB;
    limit->in_guest = in_guest;
    limit->overhead =
        MIN(MAX(limit->overhead, subtract(limit->on_host_when_sent, in_guest)), OVERHEAD_MAX);
    limit->granted = MAX(limit->sent, in_guest);
    limit->granted_headroom = MIN(limit->sent_headroom, limit->granted - in_guest);

    const struct holdings held = measure(keeper);
    publish(keeper, &held);
}

/*
 * What a guest was granted it may still write, also once something else has filled the disk. The
 * slack is for its journal, which grows even while the guest only deletes files.
 */
static bool has_overrun(struct keeper *keeper, const struct holdings *held)
{
    struct disk_limit *limit = &keeper->disk_limit;
    const uint64_t slack = held->space.reserve / 4;
    const uint64_t allowed =
        held->total + subtract(limit->granted + limit->overhead, limit->on_host);

    if (held->total / STOP_RATIO <= held->space.available || allowed < limit->stop_above)
        limit->stop_above = allowed;
    return held->total > limit->stop_above + slack ||
           held->volume_growth > keeper->plan.volume_growth_max + slack;
}

static bool is_time_to_send(const struct keeper *keeper)
{
    const struct disk_limit *limit = &keeper->disk_limit;

    return keeper->vm.state == VM_READY && keeper->dialogue.disk_uses_due == 0 &&
           !work_needs_new_agent(keeper) &&
           (is_busy(keeper) || limit->was_busy_when_sent ||
            clock_now_ms() >= limit->sent_ms + IDLE_SEND_MS);
}

static void on_check(void *owner)
{
    struct keeper *keeper = owner;
    const struct holdings held = measure(keeper);

    if (has_overrun(keeper, &held)) {
        guest_end(keeper, REASON_DISK_FULL, "it went on writing past its share of the host's disk");
        return;
    }
    if (is_time_to_send(keeper))
        send_limits(keeper, &held);
    else
        publish(keeper, &held);
    limit_output(keeper, &held);
    schedule_check(keeper, &held);
}

void disk_limit_start(struct keeper *keeper)
{
    struct disk_limit *limit = &keeper->disk_limit;

    if (keeper->plan.is_rescue)
        return;
    limit->volumes_at_start = measure_volumes(keeper);
    if (!work_needs_new_agent(keeper))
        limit->in_guest = space_used_by(keeper->disk, ""); /* until the agent says */
    timer_init(&limit->check, keeper->loop, on_check, keeper);
    disk_limit_update(keeper);
    limit->stop_above = MAX(limit->granted, limit->on_host);
}

void disk_limit_stop(struct keeper *keeper)
{
    if (keeper->plan.is_rescue)
        return;
    timer_stop(&keeper->disk_limit.check);
    promises_set(&keeper->disk_limit.promises, keeper->request.handle.slot, (struct promise){0});
}
